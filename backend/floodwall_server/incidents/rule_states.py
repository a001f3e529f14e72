"""An incident's rules, each with what its hosts have read back from their kernels."""

from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.planning.plan import Placement

from ..core.database import among
from ..defence.tables import Mitigation
from ..hosts.presence import HostView, load_hosts
from ..hosts.tables import Host
from ..telemetry.placements import load_placements
from .schemas import HostRuleState, IncidentRule, RuleOnHosts


def _state(
    rule: Mitigation, view: HostView | None, placed: list[Placement]
) -> tuple[HostRuleState, str | None]:
    if view is None or not view.connected:
        return "offline", None
    if view.summary.off:
        return "off", None
    if view.left_behind:
        return "failed", view.left_behind
    outcome = view.outcomes.get(rule.policy)
    if rule.attack_id is None and not (outcome and (outcome.in_force or 0) >= rule.added_in):
        has_failed = outcome and outcome.state == "failed" and outcome.revision >= rule.added_in
        return ("failed", view.error_of(outcome)) if outcome and has_failed else ("pending", None)
    if failed := next((each for each in placed if each.state == "failed"), None):
        return "failed", failed.reason
    if not placed:
        return "pending", None
    return "leaving" if rule.leaving else placed[0].state, placed[0].reason


async def rules_of(session: AsyncSession, incident_id: int) -> list[IncidentRule]:
    """Oldest first. What several hosts made alike by themselves is one rule."""
    query = select(Mitigation).filter_by(incident_id=incident_id).order_by(Mitigation.id)
    mitigations = list(await session.scalars(query))
    host_ids = {host_id for each in mitigations if each.ended_at is None for host_id in each.host_ids}
    views = (
        {v.id: v for v in await load_hosts(session, among(Host.id.expression, host_ids))} if host_ids else {}
    )
    policies = {each.policy for each in mitigations}
    placed: defaultdict[tuple[int, str], list[Placement]] = defaultdict(list)
    for group, placements in await load_placements(session, host_ids) if host_ids else ():
        for placement in (each for each in placements if each.policy in policies):
            for host_id in group:
                placed[host_id, placement.key].append(placement)
    alike: defaultdict[object, list[Mitigation]] = defaultdict(list)
    for each in mitigations:
        alike[each.kind].append(each)
    rules = []
    for same in alike.values():
        states: defaultdict[tuple[HostRuleState, str | None], list[str]] = defaultdict(list)
        for each in (each for each in same if each.ended_at is None):
            for host_id, name in zip(each.host_ids, each.host_names, strict=True):
                states[
                    _state(each, views.get(host_id), placed[host_id, f"{each.policy}/{each.name}"])
                ].append(name)
        rules.append(
            IncidentRule.taken_from(
                same[0],
                rule=same[0].rule if same[0].policy_for(None).rules else {"name": same[0].name},
                automatic=same[0].attack_id is not None,
                hosts=sorted(name for each in same for name in each.host_names),
                states=[
                    RuleOnHosts(state=state, reason=why, hosts=sorted(names))
                    for (state, why), names in states.items()
                ],
            )
        )
    return rules
