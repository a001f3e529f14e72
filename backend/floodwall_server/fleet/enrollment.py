"""Enrolment tokens, and how a host trades one for a credential of its own."""

import shlex
from datetime import datetime
from typing import Annotated

from fastapi import Request, Response
from pydantic import Field, StrictInt
from sqlalchemy import ColumnElement, exists, func, select

from floodwall_policy.wire.base import CA_PATH, ENROLL_PATH
from floodwall_policy.wire.enrollment import EnrollReply, EnrollRequest

from ..audit.service import audit
from ..auth.access import Actor, Operator, client_address, unauthorized
from ..auth.secrets import digest_of, new_secret
from ..auth.tables import User
from ..core.config import API_PREFIX
from ..core.database import now
from ..core.dependencies import CurrentRuntime, Db, PublicUrl, WriteDb
from ..core.paging import Page, Paging
from ..core.problems import HttpProblem, existing, invalid
from ..core.schemas import Duration, IdInPath, Input, Output, from_now
from ..hosts.tables import EnrollmentToken, Host
from ..policies.checks import check_host_limits
from ..revisions.queries import lock_policies
from ..routing import api_router
from ..settings.store import CA_SETTING, StoredSetting
from .package import install_command
from .schemas import HostLabels

router = api_router("enrollment")

_PEM = "application/x-pem-file"


class NewEnrollmentToken(Input):
    uses: Annotated[StrictInt, Field(ge=1, le=1_000_000)] = 1
    expires_in: Duration = "24h"
    labels: HostLabels = Field(default={}, description="Each host gets these, whatever labels it asks for.")


class EnrollmentTokenInfo(Output):
    id: int
    labels: dict[str, str]
    uses: int
    used: int
    created_by: str
    created_at: datetime
    expires_at: datetime


class CreatedEnrollmentToken(EnrollmentTokenInfo):
    token: str = Field(description="It is shown only now. After a dot, it may pin the server's CA.")
    server: str = Field(description="The URL at which hosts reach this server.")
    install_command: str | None = Field(
        description="Run this on the host, as root. It installs the agent, enrols, and starts the service. "
        "It is null if the server has no package for agents."
    )
    package_sha256: str | None = Field(description="The pin of the package at `/agent/package`.")
    command: str = Field(description="For a host that has the agent: it enrols, and runs in the foreground.")


class Enrollment(EnrollRequest):
    labels: HostLabels = {}


def _maker_may_enrol() -> ColumnElement[bool]:
    """A later user of the same name is someone else."""
    return exists().where(
        User.name == EnrollmentToken.created_by,
        User.created_at <= EnrollmentToken.created_at,
        User.role != "viewer",
        User.is_vouched_for(),
    )


def _usable() -> ColumnElement[bool]:
    unspent = (EnrollmentToken.used < EnrollmentToken.uses) & (EnrollmentToken.expires_at > func.now())
    return unspent & _maker_may_enrol()


@router.get("/enrollment-tokens")
async def list_enrollment_tokens(_: Operator, db: Db, paging: Paging) -> Page[EnrollmentTokenInfo]:
    """The tokens that can still enrol a host, newest first."""
    query = select(EnrollmentToken).where(_usable())
    tokens, cursor = await paging.fetch(db, query, EnrollmentToken.id, descending=True)
    return Page(items=[EnrollmentTokenInfo.model_validate(token) for token in tokens], next=cursor)


@router.post("/enrollment-tokens", status_code=201)
async def create_enrollment_token(
    operator: Operator,
    db: WriteDb,
    runtime: CurrentRuntime,
    url: PublicUrl,
    body: NewEnrollmentToken | None = None,
) -> CreatedEnrollmentToken:
    """A token with which hosts enrol, and the command to paste on them."""
    body, secret = body or NewEnrollmentToken(), new_secret("fwe")
    row = EnrollmentToken(
        digest=digest_of(secret),
        labels=body.labels,
        uses=body.uses,
        created_by=operator.name,
        expires_at=from_now(body.expires_in),
    )
    db.add(row)
    await db.flush()
    info = EnrollmentTokenInfo.model_validate(row)
    audit(db, operator, "enrollment_token.create", str(row.id), after=info)

    token = f"{secret}.{runtime.config.pinned_key}" if runtime.config.pinned_key else secret
    options = ["--token", token, *(["--plain-http"] if url.startswith("http:") else [])]
    package = runtime.config.agent_package
    return CreatedEnrollmentToken(
        **vars(info),
        token=token,
        server=url,
        install_command=install_command(url, package.sha256, options) if package else None,
        package_sha256=package.sha256 if package else None,
        command=shlex.join(["floodwall-agent", "run", "--server", url, *options]),
    )


@router.delete("/enrollment-tokens/{id}", status_code=204)
async def revoke_enrollment_token(operator: Operator, db: WriteDb, id: IdInPath) -> None:
    """Hosts that have enrolled with it stay."""
    token = existing(await db.get(EnrollmentToken, id, with_for_update=True), "enrolment token", id)
    await db.delete(token)
    audit(db, operator, "enrollment_token.delete", str(id), before=EnrollmentTokenInfo.model_validate(token))


@router.post(ENROLL_PATH.removeprefix(API_PREFIX), status_code=201)
async def enroll_host(db: Db, body: Enrollment, request: Request) -> EnrollReply:
    """What `floodwall-agent enroll` calls. A refusal does not use the token up."""
    digest = digest_of(body.token.strip().partition(".")[0])
    token = await db.scalar(select(EnrollmentToken).filter_by(digest=digest).with_for_update())
    if token is None:
        raise unauthorized("the enrolment token is unknown or revoked")
    if token.used >= token.uses or token.expires_at <= now():
        cause = "is used up" if token.used >= token.uses else "has expired"
        raise unauthorized(f"the enrolment token {cause}: make a new one")
    if not await db.scalar(select(EnrollmentToken.id).filter_by(id=token.id).where(_maker_may_enrol())):
        raise unauthorized("the enrolment token's maker is deleted, or is no operator now: make a new one")
    await lock_policies(db)
    if await db.scalar(select(Host.id).filter_by(name=body.name)):
        raise invalid("name", f"{body.name!r} is taken: give another --name, or delete that host first", 409)
    credential = new_secret("fwh")
    host = Host(name=body.name, labels=body.labels | token.labels, credential_digest=digest_of(credential))
    db.add(host)
    token.used += 1
    await check_host_limits(db, "labels", only=host)
    actor = Actor(f"(host {host.name})", address=client_address(request))
    audit(db, actor, "host.create", host.name, after={"labels": host.labels, "enrollment_token": token.id})
    return EnrollReply(name=host.name, credential=credential, labels=host.labels)


@router.get(
    CA_PATH.removeprefix(API_PREFIX), response_class=Response, responses={200: {"content": {_PEM: {}}}}
)
async def get_certificate_authority(db: Db) -> Response:
    """The server's own CA, for an agent, which checks it against the pin in its enrolment token.

    It is limited to no names, so that a server can move. Give browsers the `ca.pem` of the data folder.
    """
    stored = await db.get(StoredSetting, CA_SETTING)
    if stored is None:
        raise HttpProblem(404, "this server has no CA of its own")
    return Response(stored.value["certificate"], media_type=_PEM)
