"""Periodic work that must happen once, however many replicas there are."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from time import monotonic

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Mapped, mapped_column

from .database import Base
from .lookout import Condition, Lookout
from .runtime import Runtime

_SETTLING_SECONDS = 60


class PeriodicJob(Base):
    __tablename__ = "jobs"

    name: Mapped[str] = mapped_column(primary_key=True)
    due_at: Mapped[datetime]


async def once_every(
    runtime: Runtime,
    name: str,
    seconds: float,
    work: Callable[[AsyncSession], Awaitable[object]],
    *,
    only_while: Condition | None = None,
) -> None:
    """Call `work` every so often on one replica, for ever. Its changes commit together with its turn."""

    async def until_needed() -> None:
        if only_while is not None:
            await runtime.service(Lookout).until(only_while)

    # What is done this seldom can wait until the hosts have come back.
    if seconds >= _SETTLING_SECONDS:
        await asyncio.sleep(_SETTLING_SECONDS)
    await until_needed()
    async with runtime.transaction() as session:
        await session.execute(
            insert(PeriodicJob).values(name=name, due_at=func.now()).on_conflict_do_nothing()
        )
    job = select(PeriodicJob.name).filter_by(name=name)
    free = job.where(PeriodicJob.due_at <= func.now()).with_for_update(skip_locked=True)
    take_turn = (
        update(PeriodicJob)
        .where(PeriodicJob.name == free.scalar_subquery())
        .values(due_at=func.now() + timedelta(seconds=seconds))
        .returning(PeriodicJob.name)
        .execution_options(synchronize_session=False)
    )
    time_left = job.with_only_columns(func.date_part("epoch", PeriodicJob.due_at - func.clock_timestamp()))
    while True:
        async with runtime.transaction() as session:
            if await session.scalar(take_turn):
                due = monotonic() + seconds
                await work(session)
            else:
                # With no time left, another replica is at work.
                left = await session.scalar(time_left) or 0
                due = monotonic() + (min(left, seconds) if left > 0 else seconds)
        await asyncio.sleep(max(due - monotonic(), 0.01))
        await until_needed()
