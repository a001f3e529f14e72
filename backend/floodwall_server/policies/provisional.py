"""Revisions that are undone unless they are confirmed.

Each host undoes one by its own timer, in case the revision cut it off. The server follows with a revision
that restores the old document, so that what it stores is what the hosts enforce.
"""

import asyncio
from datetime import datetime

from sqlalchemy import exists, select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.model import Policy

from ..audit.service import audit
from ..auth.access import SYSTEM, Actor
from ..core.bus import SNAPSHOTS, notify
from ..core.database import now
from ..core.lookout import Lookout
from ..core.problems import HttpProblem
from ..core.runtime import Runtime
from ..notifications.outbox import announce
from ..notifications.sending import Notice
from ..revisions.queries import SERVER_PREFIX, all_heads, document_of, lock_policies
from ..revisions.tables import Confirmation, Document, PolicyHead
from .pending import pending_revisions, refuse_staged, settle
from .service import SavedPolicy, delete_policy, write_revision

_LOOK_EVERY_SECONDS = 1
_ANY_PROVISIONAL = exists().where(PolicyHead.confirm_by.is_not(None))


async def confirm(session: AsyncSession, actor: Actor, head: PolicyHead, number: int | None) -> SavedPolicy:
    refuse_staged(head)
    if lapsed := head.revision.number if head.has_lapsed else head.undone:
        raise HttpProblem(409, f"revision {lapsed} was not confirmed in time, and is undone: save it again")
    # The server's own revisions only keep up what a person saved, so they need not have been seen.
    waiting = [
        found.number for found in await pending_revisions(session, head) if found.author != SYSTEM.name
    ]
    if number not in (None, head.revision.number, *waiting[-1:]):
        raise HttpProblem(409, f"the current revision is {head.revision.number}, not {number}")
    if not head.confirm_by:
        return SavedPolicy.of(head, "unchanged")
    after = {"revision": head.revision.number, "confirmed": await settle(session, actor, head, "confirmed")}
    audit(session, actor, "policy.confirm", head.name, after=after)
    if head.revision.deletes:
        return await delete_policy(session, actor, head, head.revision.message)
    await notify(session, SNAPSHOTS)
    return SavedPolicy.of(head, "unchanged")


def _with_renewals(confirmed: Document, pending: Document) -> Document:
    """The server extends its rules while they are in use, and an undo must not end them in mid-attack."""
    ends = {rule["name"]: rule["expires"] for rule in pending["rules"] if "expires" in rule}

    def renewed(rule: Document) -> Document:
        if "expires" not in rule or rule["name"] not in ends:
            return rule
        return rule | {"expires": max(rule["expires"], ends[rule["name"]], key=datetime.fromisoformat)}

    return confirmed | {"rules": list(map(renewed, confirmed["rules"]))}


async def go_back(
    session: AsyncSession, actor: Actor, head: PolicyHead, outcome: Confirmation, message: str
) -> None:
    """Restore what was there before the provisional revisions."""
    fallback = head.fallback
    await settle(session, actor, head, outcome)
    if fallback is None:
        await delete_policy(session, actor, head, message)
    else:
        document = await document_of(session, fallback)
        if head.name.startswith(SERVER_PREFIX):
            document = _with_renewals(document, await document_of(session, head.revision))
        policy = Policy.model_validate(document)
        await write_revision(session, actor, policy, head, message=f"{message}: back to {fallback.number}")


async def _undo(session: AsyncSession, head: PolicyHead) -> None:
    number, fallback = head.revision.number, head.fallback
    lapsed = await pending_revisions(session, head)
    authors = ", ".join(dict.fromkeys(found.author for found in lapsed))
    message = f"Revision {number} was not confirmed in time"
    after = {"revision": number, "lapsed": [found.number for found in lapsed]}
    audit(session, SYSTEM, "policy.lapse", head.name, after=after)
    await go_back(session, SYSTEM, head, "lapsed", message)
    if fallback:
        head.undone = number
    result = f"is back at revision {fallback.number}" if fallback else "was new, and is deleted"
    body = f"{message}. It was saved by {authors}. The policy {result}. Its history can restore the change."
    await announce(session, Notice(f"Floodwall: a change to policy {head.name} was undone", body, "info"))


async def undo_lapsed(session: AsyncSession) -> None:
    if await session.scalar(select(PolicyHead.name).where(PolicyHead.confirm_by <= now()).limit(1)):
        await lock_policies(session)
        for head in await all_heads(session):
            if head.has_lapsed and not head.rollout:
                await _undo(session, head)


async def undo_lapsed_revisions(runtime: Runtime) -> None:
    while True:
        await runtime.service(Lookout).until(_ANY_PROVISIONAL)
        async with runtime.transaction() as session:
            await undo_lapsed(session)
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
