"""How far a policy's current revision has got, host by host."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from time import monotonic
from typing import Annotated, Literal, TypeVar

from fastapi import Query
from pydantic import Field
from sqlalchemy import ColumnElement, select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.model import LayerName
from floodwall_policy.language.values import Name
from floodwall_policy.planning.blocks import BLOCKS_POLICY, is_name_of_blocks
from floodwall_policy.planning.plan import RuleState
from floodwall_policy.wire.defence import is_name_of_mitigations

from ..auth.access import Viewer
from ..blocks.queries import block_heads
from ..core.bus import HOST_STATUS, SNAPSHOTS
from ..core.dependencies import CurrentRuntime, Db
from ..core.schemas import NameInPath, Output, SearchText
from ..hosts.presence import HostStanding, load_standings
from ..hosts.tables import Host
from ..revisions.queries import get_head, mitigation_heads
from ..revisions.tables import PolicyHead, Revision
from ..routing import api_router
from ..telemetry.placements import LiveRuleStatus, load_placements, load_rules

router = api_router("policies")

HostPolicyState = Literal["applied", "pending", "failed", "rolled_back", "off", "offline", "waiting"]

_WORST_FIRST = ("failed", "rolled_back", "offline", "off", "pending", "applied", "waiting")
H = TypeVar("H", bound=HostStanding)

_AWAITED = 50
# Going silent sends no notice, so a waiter also looks this often.
_LOOK_EVERY_SECONDS = 1


class HostProgress(Output):
    name: str = Field(examples=["web-1"])
    state: HostPolicyState
    revision: int | None = Field(description="The revision in the host's kernel, when it last reported.")
    error: str | None
    seen_at: datetime | None
    rules: list[LiveRuleStatus] = Field(description="For an offline host, as it last reported them.")


class PolicyStatus(Output):
    revision: int = Field(examples=[7])
    confirm_by: datetime | None = Field(description="When this revision is undone, unless it is confirmed.")
    deleting: bool = Field(description="Confirming this revision deletes the policy.")
    fallback_revision: int | None = Field(description="The revision that it would be undone to.")
    undone_revision: int | None = Field(description="The provisional revision that this one undid.")
    is_undo: bool = Field(
        description="The revision before this one was undone, so it is none to roll back to."
    )
    rollout: int | None = Field(description="The rollout that is taking this revision to its hosts.")
    counts: dict[HostPolicyState, int] = Field(
        description="Of all its hosts, whatever `search` and `limit` say."
    )
    hosts: list[HostProgress]


class PlacementCount(Output):
    state: RuleState
    layer: LayerName | None
    reason: str = Field(examples=["native XDP is available"])
    hosts: int


class Placements(Output):
    revision: int
    rules: dict[str, list[PlacementCount]] = Field(description="By the rule's name, commonest first.")


def reached_hosts(head: PolicyHead, hosts: Iterable[H]) -> list[H]:
    """Those that the policy selects, and those that still hold it."""
    return [host for host in hosts if head.revision.selects(host.all_labels) or head.name in host.outcomes]


def state_of(head: PolicyHead, host: HostStanding, since: int | None = None) -> HostPolicyState:
    """With `since`, an answer to any revision from that one on counts."""
    if not host.connected:
        return "offline"
    if host.standing.off:
        return "off"
    if host.left_behind:
        return "failed"
    if head.holds_back(host.name):
        return "waiting"
    outcome = host.outcomes.get(head.name)
    if outcome is None or not (since or head.revision.number) <= outcome.revision <= head.revision.number:
        return "pending"
    return "rolled_back" if head.undone and outcome.state == "applied" else outcome.state


def _progress(head: PolicyHead, host: HostStanding, rules: list[LiveRuleStatus], since: int) -> HostProgress:
    outcome = host.outcomes.get(head.name)
    error = host.error_of(outcome) if outcome and outcome.revision >= since else None
    return HostProgress(
        name=host.name,
        state=state_of(head, host, since),
        revision=outcome.in_force if outcome else None,
        error=host.left_behind or error,
        seen_at=host.seen_at,
        rules=rules,
    )


async def _head_or_stand_in(session: AsyncSession, name: str) -> PolicyHead:
    heads = await mitigation_heads(session) if is_name_of_mitigations(name) else ()
    return next((head for head in heads if head.name == name), None) or await get_head(session, name)


class _HostWatch:
    """Follows one policy's hosts, until none of them is pending."""

    def __init__(self, name: str, only: str | None) -> None:
        self._name, self._chosen = name, [Host.name == only] if only else []
        self._since, self._has_blocks = 0, False
        self._awaited: list[int] = []

    async def _pending(self, session: AsyncSession, *chosen: ColumnElement[bool]) -> list[int]:
        self._hosts = reached_hosts(self._head, await load_standings(session, *chosen))
        self._states = {host.id: state_of(self._head, host, self._since) for host in self._hosts}
        return [host_id for host_id, state in self._states.items() if state == "pending"]

    async def look(self, session: AsyncSession, *, is_last: bool) -> bool:
        """Whether the wait is over."""
        blocks = await block_heads(session, self._name) if is_name_of_blocks(self._name) else None
        self._has_blocks = bool(blocks)
        self._head = blocks[0] if blocks else await _head_or_stand_in(session, self._name)
        # Blocks may never stop coming, so the wait is for those that were there when it began.
        self._since = self._since if blocks and self._since else self._head.revision.number
        # While any of a few is pending, there is no need to read the whole fleet.
        if self._awaited and not is_last:
            self._awaited = await self._pending(session, Host.id.in_(self._awaited))
            if self._awaited:
                return False
        pending = await self._pending(session, *self._chosen)
        self._awaited = pending[:: len(pending) // _AWAITED + 1]
        return is_last or not pending

    async def status(
        self, session: AsyncSession, search: str, limit: int | None, *, with_rules: bool
    ) -> PolicyStatus:
        head, since = self._head, self._since
        hosts = [host for host in self._hosts if search.strip().lower() in host.name]
        if limit is not None:
            hosts = sorted(hosts, key=lambda host: _WORST_FIRST.index(self._states[host.id]))[:limit]
        counted = BLOCKS_POLICY if self._has_blocks else self._name
        placed = await load_rules(session, [host.id for host in hosts], counted) if with_rules else {}
        before = select(Revision.confirmation).filter_by(policy=self._name, number=since - 1)
        return PolicyStatus(
            revision=since,
            confirm_by=head.confirm_by,
            deleting=head.revision.deletes,
            fallback_revision=head.fallback.number if head.fallback else None,
            undone_revision=head.undone,
            is_undo=await session.scalar(before) in ("lapsed", "undone"),
            rollout=head.rollout_id,
            counts=Counter(self._states.values()),
            hosts=[_progress(head, host, placed.get(host.id, []), since) for host in hosts],
        )


@router.get("/policies/{name}/status")
async def get_policy_status(
    _: Viewer,
    runtime: CurrentRuntime,
    name: NameInPath,
    wait: Annotated[float, Query(ge=0, le=600, description="Seconds to wait for the connected hosts.")] = 0,
    rules: Annotated[
        bool, Query(description="Without the rules, a large fleet's reply is far smaller.")
    ] = True,
    host: Annotated[Name | None, Query(description="Only this host.")] = None,
    search: Annotated[SearchText, Query(description="List only the hosts with this in their names.")] = "",
    limit: Annotated[
        int | None, Query(ge=0, description="List only this many hosts, the worst off first.")
    ] = None,
) -> PolicyStatus:
    """Each host's state and rules. With `wait`, it answers once no host is `pending`, or the time is up."""
    watch, deadline = _HostWatch(name, host), monotonic() + wait
    with runtime.bus.subscribe(HOST_STATUS, SNAPSHOTS) as changes:
        while True:
            began = monotonic()
            async with runtime.transaction() as session:
                if await watch.look(session, is_last=began >= deadline):
                    return await watch.status(session, search, limit, with_rules=rules)
            # In a large fleet, looking must not take the time that the hosts' answers need.
            await asyncio.sleep(min(2 * (monotonic() - began), deadline - monotonic()))
            await changes.wait(min(_LOOK_EVERY_SECONDS, deadline - monotonic()))


@router.get("/policies/{name}/placements")
async def get_policy_placements(_: Viewer, db: Db, name: NameInPath) -> Placements:
    """Where each rule is, counted over the connected hosts that hold the current revision."""
    head = await _head_or_stand_in(db, name)
    holders = [
        host.id
        for host in await load_standings(db)
        if host.connected and name in host.outcomes and host.outcomes[name].in_force == head.revision.number
    ]
    counts: Counter[tuple[str, RuleState, LayerName | None, str]] = Counter()
    for host_ids, placements in await load_placements(db, holders, name):
        counts.update(
            dict.fromkeys(((p.name, p.state, p.layer, p.reason) for p in placements), len(host_ids))
        )
    rules = defaultdict(list)
    for (rule, state, layer, reason), hosts in counts.most_common():
        rules[rule].append(PlacementCount(state=state, layer=layer, reason=reason, hosts=hosts))
    return Placements(revision=head.revision.number, rules=rules)
