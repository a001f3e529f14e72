"""Seconds become minutes and hours, and what is past its retention goes."""

import time
from collections.abc import Iterable

from sqlalchemy import delete, exists, func, literal, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..hosts.tables import Host
from .history import TIERS, Tier
from .partitions import default_partition, turn_partitions
from .retention import RETENTION
from .series import FIELDS
from .tables import PEAKS, HostTraffic, PendingMinute, RuleTotal
from .watches import forget_watches

_EVERY_SECONDS = 10
_ANY_PENDING = exists(PendingMinute.time)
_MINUTES_A_TURN = 20
# Shortening the retention frees the disk in steps, so that no turn holds the database for long.
_PRUNED_STEPS_A_TURN = 600
_IDLE_RULE_SECONDS = 7 * 86400


async def _summarise(session: AsyncSession, fine: Tier, coarse: Tier, starts: Iterable[int]) -> None:
    """Each period is made anew from all of its parts, so doing one again is harmless."""
    source, values = fine.table, ["hosts", *FIELDS, *PEAKS]
    for start in starts:
        summary = select(
            literal(start),
            source.c.host_id,
            func.max(source.c.hosts),
            *(func.avg(source.c[name]) for name in FIELDS),
            *(func.max(fine.peak(index)) for index in range(len(PEAKS))),
        )
        summary = summary.where(source.c.time.between(start, start + coarse.seconds - 1))
        write = insert(coarse.table).from_select(
            ["time", "host_id", *values], summary.group_by(source.c.host_id)
        )
        replacement = {name: write.excluded[name] for name in values}
        await session.execute(
            write.on_conflict_do_update(index_elements=["time", "host_id"], set_=replacement)
        )


async def roll_up(session: AsyncSession) -> None:
    """Roll up each finished minute that has gained seconds, such as from an agent's buffer."""
    due = (
        select(PendingMinute.time)
        .where(PendingMinute.time <= time.time() - 63)
        .order_by(PendingMinute.time)
        .limit(_MINUTES_A_TURN)
        .with_for_update(skip_locked=True)
    )
    minutes = list(await session.scalars(due))
    if minutes:
        await session.execute(delete(PendingMinute).where(PendingMinute.time.in_(minutes)))
        await _summarise(session, TIERS[0], TIERS[1], minutes)
        await _summarise(session, TIERS[1], TIERS[2], {minute // 3600 * 3600 for minute in minutes})


async def prune(session: AsyncSession) -> None:
    now = int(time.time())
    # After a long stop, seconds that wait to be rolled up may already be past their retention.
    waiting = await session.scalar(select(func.min(PendingMinute.time))) or now
    ends = {
        tier: min(now - kept, waiting if tier.seconds == 1 else waiting // 3600 * 3600)
        for tier, kept in zip(TIERS, (await RETENTION.get(session)).lengths, strict=True)
    }
    for tier, end in ends.items():
        rest = default_partition(tier)
        if (oldest := await session.scalar(select(func.min(rest.c.time)))) is not None:
            reach = oldest + _PRUNED_STEPS_A_TURN * tier.seconds
            await session.execute(delete(rest).where(rest.c.time < min(end, reach)))
    await session.execute(delete(HostTraffic).where(HostTraffic.host_id.not_in(select(Host.id))))
    await session.execute(delete(RuleTotal).where(RuleTotal.moved_at < now - _IDLE_RULE_SECONDS))
    await forget_watches(session)
    # These come last, since their locks are held until the commit.
    for tier, end in ends.items():
        await turn_partitions(session, tier, end)


async def roll_up_history(runtime: Runtime) -> None:
    await once_every(runtime, "rollup", _EVERY_SECONDS, roll_up, only_while=_ANY_PENDING)


async def prune_history(runtime: Runtime) -> None:
    await once_every(runtime, "prune", _EVERY_SECONDS, prune)
