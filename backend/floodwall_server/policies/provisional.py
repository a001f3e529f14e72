"""Revisions that are undone unless they are confirmed.

Each host undoes one by its own timer, in case the revision cut it off. The server follows with a revision
that restores the old document, so that what it stores is what the hosts enforce.
"""

import asyncio

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.model import Policy

from ..audit.service import audit
from ..auth.access import SYSTEM, Actor
from ..core.bus import SNAPSHOTS, notify
from ..core.database import now
from ..core.problems import Problem
from ..core.runtime import Runtime
from .queries import all_heads, document_of, lock_policies
from .service import SavedPolicy, delete_policy, write_revision
from .tables import PolicyHead

_LOOK_EVERY_SECONDS = 1


async def confirm(session: AsyncSession, actor: Actor, head: PolicyHead, number: int | None) -> SavedPolicy:
    lapsed = head.revision.number if head.confirm_by and head.confirm_by <= now() else head.undone
    if lapsed:
        raise Problem(409, f"revision {lapsed} was not confirmed in time, and is undone: save it again")
    if number not in (None, head.revision.number):
        raise Problem(409, f"the current revision is {head.revision.number}, not {number}")
    if head.confirm_by:
        head.confirm_by = head.fallback = None
        audit(session, actor, "policy.confirm", head.name, after={"revision": head.revision.number})
        await notify(session, SNAPSHOTS)
    return SavedPolicy.of(head, "unchanged")


async def _undo(session: AsyncSession, head: PolicyHead) -> None:
    number = head.revision.number
    message = f"Revision {number} was not confirmed in time"
    if head.fallback is None:
        await delete_policy(session, SYSTEM, head, message)
        return
    policy = Policy.model_validate(await document_of(session, head.fallback))
    await write_revision(session, SYSTEM, policy, head, message=f"{message}: back to {head.fallback.number}")
    head.undone = number


async def undo_lapsed_revisions(runtime: Runtime) -> None:
    while True:
        async with runtime.transaction() as session:
            if await session.scalar(select(PolicyHead.name).where(PolicyHead.confirm_by <= now()).limit(1)):
                await lock_policies(session)
                for head in await all_heads(session):
                    if head.confirm_by and head.confirm_by <= now():
                        await _undo(session, head)
        await asyncio.sleep(_LOOK_EVERY_SECONDS)
