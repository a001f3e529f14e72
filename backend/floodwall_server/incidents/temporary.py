"""Rules for no incident, which the server keeps in policies of its own for as long as they are of use."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from typing import Literal

import orjson
from sqlalchemy import exists, select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.model import Rule
from floodwall_policy.language.received import edited_policy
from floodwall_policy.language.values import parse_duration

from ..auth.access import SYSTEM, Actor
from ..core.database import now
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..defence.settings import MITIGATION
from ..policies.service import SavedPolicy, delete_policy, edit_policy, write_revision
from ..revisions.queries import (
    SERVER_PREFIX,
    SERVER_PRIORITY,
    current_documents,
    document_of,
    find_head,
    lock_policies,
)
from ..revisions.tables import Document, PolicyHead
from ..telemetry.scope import HostScope
from ..telemetry.tables import RuleTotal
from .words import listed

Mode = Literal["observe", "enforce"]

_TEMPORARY = f"{SERVER_PREFIX}temporary"
# An expiry is set this much further than it need be, so that a long attack makes few revisions.
SLACK = 7 / 6
_EVERY_SECONDS = 2
_ANY_TEMPORARY = exists().where(PolicyHead.name.startswith(_TEMPORARY))


def temporary_policy(selector: dict[str, str]) -> str:
    digest = sha256(orjson.dumps(HostScope.of(selector).labels)).hexdigest()
    return f"{_TEMPORARY}-{digest[:10]}" if selector else _TEMPORARY


async def idle_time(session: AsyncSession) -> timedelta:
    return timedelta(seconds=parse_duration((await MITIGATION.get(session)).expire_when_idle))


def _spelled(time: datetime) -> str:
    return f"{time + timedelta(seconds=0.999):%Y-%m-%dT%H:%M:%SZ}"


async def adding_rules(
    session: AsyncSession, name: str, hosts: dict[str, str], rules: Sequence[Rule], mode: Mode
) -> Callable[[Document | None], Document]:
    """The edit that adds rules to one of these policies. A rule takes its namesake's place and counters."""
    expires = _spelled(now() + await idle_time(session) * SLACK)
    new = {rule.name: rule.document() | {"mode": mode, "expires": expires} for rule in rules}

    def change(document: Document | None) -> Document:
        document = document or {
            "version": 1,
            "name": name,
            "description": "Temporary rules. Each expires once it has been idle for a while.",
            "priority": SERVER_PRIORITY,
            "rules": [],
        }
        kept = {rule["name"]: rule for rule in document["rules"]}
        return document | {"hosts": hosts, "rules": list((kept | new).values())}

    return change


async def apply_rules(
    session: AsyncSession,
    actor: Actor,
    name: str,
    hosts: dict[str, str],
    rules: Sequence[Rule],
    mode: Mode,
    confirm_by: datetime | None = None,
) -> SavedPolicy:
    change = await adding_rules(session, name, hosts, rules, mode)
    message = f"{mode.title()} {listed([rule.name for rule in rules], 6)}"
    return await edit_policy(session, actor, name, change, message=message, confirm_by=confirm_by)


def _renewed(document: Document, busy_at: dict[str, float], idle: timedelta) -> Document | None:
    """The document with its busy rules' expiry moved on, or None once every rule has expired."""
    rules, alive = [], False
    for rule in document["rules"]:
        expires = datetime.fromisoformat(rule["expires"]) if "expires" in rule else None
        if expires and rule["name"] in busy_at:
            busy = datetime.fromtimestamp(max(busy_at[rule["name"]], 0), UTC)
            if busy < expires < busy + idle:
                expires = busy + idle * SLACK
                rule = rule | {"expires": _spelled(expires)}
        alive |= expires is None or expires > now()
        rules.append(rule)
    return document | {"rules": rules} if alive else None


async def _renew(session: AsyncSession, name: str, renew: Callable[[Document], Document | None]) -> None:
    """A provisional revision stays provisional, and its policy stays until its timer has ended."""
    await lock_policies(session)
    if (head := await find_head(session, name)) is None or head.has_lapsed:
        return
    document = await document_of(session, head.revision)
    if (renewed := renew(document)) is None:
        if not head.confirm_by:
            await delete_policy(session, SYSTEM, head, "Every rule has expired")
    elif renewed != document:
        message = "Extend the expiry of rules in use"
        await write_revision(session, SYSTEM, edited_policy(renewed), head, message=message)


async def extend_expiries(session: AsyncSession) -> None:
    for document in await current_documents(session, _TEMPORARY):
        used = select(RuleTotal.name, RuleTotal.busy_at).filter_by(policy=document["name"])
        busy_at = {name: time for name, time in await session.execute(used) if time}
        renew = partial(_renewed, busy_at=busy_at, idle=await idle_time(session))
        if renew(document) != document:
            await _renew(session, document["name"], renew)


async def keep_rules_while_used(runtime: Runtime) -> None:
    await once_every(runtime, "extend expiries", _EVERY_SECONDS, extend_expiries, only_while=_ANY_TEMPORARY)
