"""Blocking one address at once. Each block is a drop rule in a policy that the server keeps."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

import orjson
from fastapi import Path
from pydantic import AfterValidator, Field
from sqlalchemy import delete
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.addresses import parse_span, respell_span
from floodwall_policy.documents import validate_policy
from floodwall_policy.values import Description, Labels

from ..auth.access import SYSTEM, Operator, Viewer
from ..core.database import now
from ..core.dependencies import Db, WriteDb
from ..core.jobs import once_every
from ..core.paging import Page
from ..core.problems import Problem
from ..core.runtime import Runtime
from ..core.schemas import Duration, Input, Output, from_now
from ..hosts.presence import load_hosts
from ..hosts.tables import Host
from ..routing import api_router
from ..settings.management import MANAGEMENT_NETWORKS
from .queries import (
    SERVER_PREFIX,
    SERVER_PRIORITY,
    current_documents,
    document_of,
    find_head,
    get_head,
    lock_policies,
)
from .service import SavedPolicy, save_policy, write_revision
from .tables import Document, Revision

router = api_router("blocks")

_POLICY = f"{SERVER_PREFIX}blocks"
_MOST_WARNINGS = 10
# Each block stores the whole policy again. The audit log keeps every block.
_REVISIONS_KEPT = 200

Address = Annotated[
    str,
    Field(max_length=100, description="An address, a CIDR network or `a-b`.", examples=["203.0.113.7"]),
    AfterValidator(respell_span),
]


class NewBlock(Input):
    address: Address
    expires_in: Duration | None = Field(
        default=None, description="Without it, the block lasts until it is lifted."
    )
    hosts: Labels = Field(default={}, description="Labels that a host must carry. By default every host.")
    reason: Description | None = None


class Block(Output):
    address: str = Field(examples=["203.0.113.7"])
    hosts: dict[str, str]
    expires: datetime | None
    reason: str | None
    policy: str = Field(examples=[_POLICY])
    rule: str


class Blocked(Block):
    revision: int = Field(description="Wait for it at `/policies/{policy}/status`.")
    warnings: list[str]


class Unblocked(Output):
    policies: list[SavedPolicy]
    warnings: list[str]


def _short_digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:10]


def _rule_name(address: str) -> str:
    name = "block-" + address.translate(str.maketrans({":": ".", "/": "_"}))
    # Two addresses could share a name if one had both colons and dots.
    is_plain = len(name) <= 63 and not (":" in address and "." in address)
    return name if is_plain else f"block-{_short_digest(address)}"


def _overlap(one: str, other: str) -> bool:
    a, b = parse_span(one), parse_span(other)
    return a.family == b.family and a.first <= b.last and b.first <= a.last


def _expiry(rule: Document) -> datetime | None:
    return datetime.fromisoformat(rule["expires"]) if "expires" in rule else None


def _unexpired(rules: list[Document]) -> list[Document]:
    return [rule for rule in rules if (expiry := _expiry(rule)) is None or expiry > now()]


def _blocks_in(document: Document) -> Iterator[Block]:
    """A rule that someone has edited into something else is no longer a block."""
    for rule in _unexpired(document["rules"]):
        address, enforced = rule["match"].get("src"), rule.get("mode", "enforce") == "enforce"
        if isinstance(address, str) and rule["name"] == _rule_name(address) and enforced:
            yield Block(
                address=address,
                hosts=document["hosts"],
                expires=_expiry(rule),
                reason=rule.get("description"),
                policy=document["name"],
                rule=rule["name"],
            )


async def _all_blocks(session: AsyncSession) -> list[Block]:
    return [block for document in await current_documents(session, _POLICY) for block in _blocks_in(document)]


async def _warnings(session: AsyncSession, block: NewBlock) -> list[str]:
    warnings = [
        f"{network} is a management network, so its packets still pass"
        for network in (await MANAGEMENT_NETWORKS.get(session)).networks
        if _overlap(network, block.address)
    ]
    hosts = await load_hosts(session, Host.carries(block.hosts))
    if not hosts:
        warnings.append("no host is reached yet")
    span = parse_span(block.address)
    for host in hosts:
        warnings += (
            f"{address} is {role} of host {host.name}" for role, address in host.summary.lifelines_in(span)
        )
    return warnings[:_MOST_WARNINGS]


@router.get("/blocks")
async def list_blocks(_: Viewer, db: Db) -> Page[Block]:
    """The blocks that are in force."""
    return Page(items=await _all_blocks(db), next=None)


@router.post("/blocks", status_code=201)
async def block_address(operator: Operator, db: WriteDb, body: NewBlock) -> Blocked:
    """Drop everything from an address. Blocking it again can lengthen the block, and never shortens it."""
    name = f"{_POLICY}-{_short_digest(body.hosts)}" if body.hosts else _POLICY
    await lock_policies(db)
    head = await find_head(db, name)
    empty = {
        "version": 1,
        "name": name,
        "description": "Blocked addresses",
        "priority": SERVER_PRIORITY,
        "rules": [],
    }
    document = {**(await document_of(db, head.revision) if head else empty), "hosts": body.hosts}

    expires, reason = from_now(body.expires_in) if body.expires_in else None, body.reason
    if earlier := next((block for block in _blocks_in(document) if block.address == body.address), None):
        expires = max(expires, earlier.expires) if expires and earlier.expires else None
        reason = reason or earlier.reason
    rule = {"name": _rule_name(body.address), "match": {"src": body.address}, "action": "drop"}
    rules = {found["name"]: found for found in _unexpired(document["rules"])}
    rules[rule["name"]] = {**rule, "description": reason, "expires": expires}

    policy = validate_policy({**document, "rules": list(rules.values())})
    saved = await save_policy(
        db, operator, policy, message=f"Block {body.address}" + (f": {reason}" if reason else "")
    )
    return Blocked(
        address=body.address,
        hosts=body.hosts,
        expires=expires,
        reason=reason,
        policy=name,
        rule=_rule_name(body.address),
        revision=saved.revision,
        warnings=await _warnings(db, body),
    )


@router.delete("/blocks/{address:path}")
async def unblock_address(operator: Operator, db: WriteDb, address: Annotated[Address, Path()]) -> Unblocked:
    """Lift the blocks of exactly this address or network, on every host."""
    await lock_policies(db)
    saved, warnings = [], []
    for document in await current_documents(db, _POLICY):
        for block in _blocks_in(document):
            if block.address != address and _overlap(block.address, address):
                warnings.append(f"{block.address} is still blocked")
        rules = [rule for rule in document["rules"] if rule["name"] != _rule_name(address)]
        if len(rules) < len(document["rules"]):
            policy = validate_policy({**document, "rules": _unexpired(rules)})
            saved.append(await save_policy(db, operator, policy, message=f"Unblock {address}"))
    if not saved:
        raise Problem(404, "; ".join([f"there is no block of {address}", *warnings[:_MOST_WARNINGS]]))
    return Unblocked(policies=saved, warnings=warnings[:_MOST_WARNINGS])


async def tidy_blocks(session: AsyncSession) -> None:
    """Hosts end a block by themselves. This frees its place among their rules."""
    await lock_policies(session)
    for document in await current_documents(session, _POLICY):
        head = await get_head(session, document["name"])
        # A save would confirm a provisional revision, and its fallback must stay.
        if head.confirm_by is None:
            old = Revision.number <= head.revision.number - _REVISIONS_KEPT
            await session.execute(delete(Revision).where(Revision.policy == head.name, old))
            if (rules := _unexpired(document["rules"])) != document["rules"]:
                policy = validate_policy({**document, "rules": rules})
                await write_revision(session, SYSTEM, policy, head, message="Remove expired blocks")


async def remove_expired_blocks(runtime: Runtime) -> None:
    await once_every(runtime, "remove expired blocks", 600, tidy_blocks)
