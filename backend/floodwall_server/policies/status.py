"""How far a policy's current revision has got, host by host."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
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


@dataclass(frozen=True)
class _Look:
    """A policy's hosts at one moment. An answer to any revision from `since` on counts."""

    head: PolicyHead
    since: int
    has_blocks: bool
    hosts: list[HostStanding]

    @cached_property
    def states(self) -> dict[int, HostPolicyState]:
        return {host.id: state_of(self.head, host, self.since) for host in self.hosts}

    @property
    def pending(self) -> list[int]:
        return [host_id for host_id, state in self.states.items() if state == "pending"]

    async def status(
        self, session: AsyncSession, name: str, search: str, limit: int | None, *, with_rules: bool
    ) -> PolicyStatus:
        head, since = self.head, self.since
        hosts = [host for host in self.hosts if search.strip().lower() in host.name]
        if limit is not None:
            hosts = sorted(hosts, key=lambda host: _WORST_FIRST.index(self.states[host.id]))[:limit]
        counted = BLOCKS_POLICY if self.has_blocks else name
        placed = await load_rules(session, [host.id for host in hosts], counted) if with_rules else {}
        before = select(Revision.confirmation).filter_by(policy=name, number=since - 1)
        return PolicyStatus(
            revision=since,
            confirm_by=head.confirm_by,
            deleting=head.revision.deletes,
            fallback_revision=head.fallback.number if head.fallback else None,
            undone_revision=head.undone,
            is_undo=await session.scalar(before) in ("lapsed", "undone"),
            rollout=head.rollout_id,
            counts=Counter(self.states.values()),
            hosts=[_progress(head, host, placed.get(host.id, []), since) for host in hosts],
        )


class _HostWatch:
    """Follows one policy's hosts, until none of them is pending."""

    def __init__(self, name: str, only: str | None) -> None:
        self._name, self._chosen = name, [Host.name == only] if only else []
        self._since = 0
        self._awaited: list[int] = []

    async def look(self, session: AsyncSession, *, is_last: bool) -> _Look | None:
        """None while the wait goes on."""
        blocks = await block_heads(session, self._name) if is_name_of_blocks(self._name) else None
        head = blocks[0] if blocks else await _head_or_stand_in(session, self._name)
        # Blocks may never stop coming, so the wait is for those that were there when it began.
        self._since = self._since if blocks and self._since else head.revision.number

        async def look_at(*chosen: ColumnElement[bool]) -> _Look:
            hosts = reached_hosts(head, await load_standings(session, *chosen))
            return _Look(head, self._since, bool(blocks), hosts)

        # While any of a few is pending, there is no need to read the whole fleet.
        if self._awaited and not is_last:
            self._awaited = (await look_at(Host.id.in_(self._awaited))).pending
            if self._awaited:
                return None
        pending = (whole := await look_at(*self._chosen)).pending
        self._awaited = pending[:: len(pending) // _AWAITED + 1]
        return whole if is_last or not pending else None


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
                if look := await watch.look(session, is_last=began >= deadline):
                    return await look.status(session, name, search, limit, with_rules=rules)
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
