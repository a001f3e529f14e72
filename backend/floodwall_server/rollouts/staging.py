"""Watches each rollout's hosts, and widens it or takes it back."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from sqlalchemy import exists, select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.values import parse_duration

from ..audit.service import audit
from ..auth.access import SYSTEM, Actor
from ..core.bus import SNAPSHOTS, notify
from ..core.database import now
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..hosts.presence import HostStanding, load_standings
from ..incidents.words import listed
from ..notifications.outbox import announce
from ..notifications.sending import Notice
from ..policies import provisional
from ..policies.stages import Plan, in_drawn_order, reach, share_of, touches
from ..policies.status import state_of
from ..revisions.queries import all_heads, lock_policies
from ..revisions.tables import PolicyHead, Rollout
from .comparison import BASELINE, compare, mean_traffic

# For a host to answer, or to connect again after a restart of the server.
PATIENCE = timedelta(seconds=45)
# After a longer pause between two looks, nobody was watching, and the stage starts again.
_LONGEST_PAUSE = timedelta(seconds=10)
_LEAST_SECONDS_COMPARED = 10
# In a large stage some host is always away.
_AWAY_BY_CHANCE = 0.01
_MOST_NAMED = 3
_ANY_RUNNING = exists().where(Rollout.state == "running")


async def heads_of(session: AsyncSession, rollout: Rollout) -> list[PolicyHead]:
    return [head for head in await all_heads(session) if head.rollout is rollout]


async def _hosts_of(session: AsyncSession, heads: Sequence[PolicyHead]) -> list[HostStanding]:
    return [host for host in await load_standings(session) if any(touches(head, host) for head in heads)]


async def widen(session: AsyncSession, actor: Actor, rollout: Rollout, *, to_all: bool = False) -> None:
    """The caller holds the lock."""
    heads, stages = await heads_of(session, rollout), Plan(**rollout.plan).stages
    hosts = await _hosts_of(session, heads)
    for stage in () if to_all else range(rollout.stage + 1, len(stages)):
        if reach(rollout, stages[stage], heads, hosts):
            rollout.stage, rollout.host_count = stage, len(hosts)
            audit(session, actor, "rollout.widen", str(rollout.id), after={"hosts": len(rollout.hosts)})
            await notify(session, SNAPSHOTS)
            return
    rollout.state, rollout.ended_at = "done", now()
    audit(session, actor, "rollout.finish", str(rollout.id))
    for head in heads:
        head.rollout = None
        await provisional.confirm(session, actor, head, None)


async def take_back(
    session: AsyncSession, actor: Actor, rollout: Rollout, state: Literal["halted", "rolled_back"], why: str
) -> None:
    """The caller holds the lock."""
    heads = await heads_of(session, rollout)
    rollout.state, rollout.ended_at, rollout.reason = state, now(), why
    audit(session, actor, "rollout.undo", str(rollout.id), message=why)
    for head in heads:
        head.rollout = None
        await provisional.go_back(session, actor, head, "undone", f"Rollout {rollout.id} ended: {why}"[:500])
    if state == "halted":
        names = ", ".join(rollout.revisions)
        body = (
            f"{why}. The change by {rollout.author} had reached {len(rollout.hosts)} of {rollout.host_count}"
        )
        notice = Notice(
            f"Floodwall: the rollout of {names} was halted", f"{body} hosts, and is undone.", "info"
        )
        await announce(session, notice)


def _named(hosts: Sequence[HostStanding]) -> str:
    return listed([host.name for host in hosts], _MOST_NAMED)


def _failure(heads: Sequence[PolicyHead], stage: Sequence[HostStanding]) -> str | None:
    for head in heads:
        if failed := [host for host in stage if state_of(head, host) in ("failed", "rolled_back")]:
            outcome = failed[0].outcomes.get(head.name)
            cause = failed[0].left_behind or (outcome and failed[0].error_of(outcome))
            return f"{head.name} failed on {_named(failed)}" + (f" ({cause[:300]})" if cause else "")
    return None


def _is_awaited(heads: Sequence[PolicyHead], host: HostStanding) -> bool:
    return any(touches(head, host) and state_of(head, host) in ("pending", "offline") for head in heads)


async def _judge(session: AsyncSession, rollout: Rollout, heads: Sequence[PolicyHead]) -> str | bool:
    """Gives the reason to halt, or whether the stage is over."""
    if any(head.has_lapsed for head in heads):
        return "It did not finish in time"
    plan, hosts = Plan(**rollout.plan), in_drawn_order(rollout, await _hosts_of(session, heads))
    stage = [host for host in hosts if host.name in rollout.reached]
    others = [host for host in hosts if host.name not in rollout.reached]
    if not stage:
        return "Its hosts were deleted, or lost their labels"
    if failure := _failure(heads, stage):
        return failure

    awaited = [host for host in stage if _is_awaited(heads, host)]
    there = [host for host in others if host.seen_at and host.seen_at > rollout.started_at]
    away_share = sum(not host.connected for host in there) / max(len(there), 1)
    bearable = min(2 * away_share + _AWAY_BY_CHANCE, 0.5) * len(stage)
    if len(awaited) > bearable:
        late = [
            host
            for host in awaited
            if now() - max(rollout.staged_at, rollout.staged_at if host.connected else host.seen_at or now())
            > PATIENCE
        ]
        what = "did not answer" if late and late[0].connected else "went silent"
        return f"{_named(late)} {what}" if len(late) > bearable and away_share < 0.5 else False

    baseline = await session.scalar(select(Rollout.baseline).filter_by(id=rollout.id))
    if baseline is None:
        span = rollout.started_at - BASELINE, rollout.started_at - timedelta(seconds=1)
        rollout.baseline = baseline = await mean_traffic(session, [host.id for host in hosts], *span)
    rollout.applied_at = rollout.applied_at or now()
    times, wait = (rollout.started_at, rollout.applied_at), parse_duration(plan.wait)
    found = await compare(session, (stage, others), baseline, times, share_of(plan.max_loss) or 1)
    rollout.comparison = found.model_dump()
    is_over = now() >= rollout.applied_at + timedelta(seconds=wait)
    if found.verdict == "loss" and (is_over or found.seconds >= _LEAST_SECONDS_COMPARED):
        return f"{_named(stage)} lost {found.loss:.0%} of ordinary traffic" + (
            ", as compared with the others" if found.others.hosts else ""
        )
    return is_over


async def _advance(session: AsyncSession) -> None:
    for rollout in list(await session.scalars(select(Rollout).filter_by(state="running"))):
        # A save must not wait for the judging, so the lock is taken only to act on it.
        seen, heads = (rollout.stage, rollout.state), await heads_of(session, rollout)
        with session.no_autoflush:
            if rollout.judged_at and now() - rollout.judged_at > _LONGEST_PAUSE:
                rollout.staged_at, rollout.applied_at = now(), None
            rollout.judged_at = now()
            verdict = await _judge(session, rollout, heads)
            await lock_policies(session)
            current = select(Rollout.stage, Rollout.state).filter_by(id=rollout.id)
            if tuple((await session.execute(current)).one()) != seen:
                session.expire(rollout)
                continue
        await session.flush()
        if isinstance(verdict, str):
            await take_back(session, SYSTEM, rollout, "halted", verdict)
        elif verdict:
            await widen(session, SYSTEM, rollout)


async def advance_rollouts(runtime: Runtime) -> None:
    await once_every(runtime, "rollouts", 1, _advance, only_while=_ANY_RUNNING)
