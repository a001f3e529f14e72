"""Notices are queued in the transaction that causes them, so none is lost and none delays it."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, func, insert, literal, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from ..core.database import now
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..outbound import OUTBOUND
from . import webhooks
from .sending import Notice, send
from .tables import Channel, Delivery

# The waits double from two seconds, so a notice is given up after about an hour.
_MOST_ATTEMPTS = 12
# An attack on a fleet makes events faster than one a second.
_MOST_IN_A_TURN = 20
_ANY_QUEUED = exists(Delivery.id)


async def announce(session: AsyncSession, notice: Notice) -> None:
    await _queue(session, notice, Channel.secret.is_(None))


async def publish(session: AsyncSession, kind: str, data: dict[str, Any]) -> None:
    await _queue(session, Notice("", webhooks.event_text(kind, data), kind), Channel.secret.is_not(None))


async def _queue(session: AsyncSession, notice: Notice, takes: ColumnElement[bool]) -> None:
    for_each_channel = select(Channel.name, *map(literal, notice)).where(takes)
    await session.execute(insert(Delivery).from_select(["channel", *Notice._fields], for_each_channel))


async def send_to(channel: Channel, notice: Notice, allowed_networks: Sequence[str]) -> str | None:
    """Gives the reason when it was not delivered."""
    if channel.secret:
        return await webhooks.post(channel.url, channel.secret, notice.body, allowed_networks)
    return await asyncio.to_thread(send, channel.url, notice, allowed_networks)


async def note_outcome(session: AsyncSession, channel: str, error: str | None) -> None:
    await session.execute(update(Channel).filter_by(name=channel).values(tried_at=now(), error=error))


async def deliver(session: AsyncSession) -> None:
    for _ in range(_MOST_IN_A_TURN):
        if not await _deliver_oldest(session):
            return


async def _deliver_oldest(session: AsyncSession) -> bool:
    """Only each channel's oldest notice is tried, so that an incident never ends before it starts."""
    oldest = select(func.min(Delivery.id)).group_by(Delivery.channel)
    query = (
        select(Delivery, Channel).join(Channel).where(Delivery.id.in_(oldest), Delivery.due_at <= func.now())
    )
    if not (due := (await session.execute(query)).all()):
        return False
    allowed = (await OUTBOUND.get(session)).allowed_networks
    errors = await asyncio.gather(
        *(send_to(channel, Notice(row.title, row.body, row.kind), allowed) for row, channel in due)
    )
    # These are statements, not changes to the objects, since a channel may have been deleted meanwhile.
    for (row, _), error in zip(due, errors, strict=True):
        await note_outcome(session, row.channel, error)
        attempts = row.attempts + 1
        if error and attempts < _MOST_ATTEMPTS:
            later = now() + timedelta(seconds=2**attempts)
            await session.execute(
                update(Delivery).filter_by(id=row.id).values(attempts=attempts, due_at=later)
            )
        else:
            await session.execute(delete(Delivery).filter_by(id=row.id))
    return not any(errors)


async def deliver_notices(runtime: Runtime) -> None:
    await once_every(runtime, "notifications", 1, deliver, only_while=_ANY_QUEUED)
