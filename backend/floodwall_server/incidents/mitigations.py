"""Adding and removing an incident's rules. Each goes only to the hosts that need it."""

from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.errors import DocumentError, validate
from floodwall_policy.language.model import Policy

from ..audit.service import audit
from ..auth.access import Actor
from ..core.bus import SNAPSHOTS, notify
from ..core.database import among, lock, now
from ..core.problems import HttpProblem
from ..defence.queries import BY_PEOPLE, live_mitigations, revisions_of
from ..defence.tables import HostAttack, Mitigation, incident_policy, policy_document
from ..hosts.tables import HOST_LABEL
from ..policies.checks import check_host_limits, unknown_lists
from ..revisions.queries import lock_policies
from .lifecycle import LOCK
from .record import add_event
from .rule_hosts import Hosts, plain, routes_of
from .schemas import IncidentAddition, SavedRules
from .tables import Incident
from .temporary import SLACK, idle_time
from .words import listed


class Draft(Policy):
    """Rules as a review sees them: for the hosts that they would go to."""

    host_names: frozenset[str] = Field(default=frozenset(), exclude=True)

    def selects(self, labels: dict[str, str]) -> bool:
        return labels.get(HOST_LABEL) in self.host_names


async def _checked(session: AsyncSession, incident: Incident, added: IncidentAddition) -> Draft:
    documents = [plain(rule.document()) | {"mode": added.mode} for rule in added.rules]
    draft = validate(Draft, policy_document(incident_policy(incident.id), documents))
    if problems := await unknown_lists(session, draft) if draft.lists else []:
        raise DocumentError(problems)
    return draft


async def draft_of(session: AsyncSession, incident: Incident, added: IncidentAddition) -> Draft:
    routes = await routes_of(session, incident, added)
    names = frozenset(name for route in routes for name in route.hosts.values())
    return (await _checked(session, incident, added)).model_copy(update={"host_names": names})


async def next_revision(session: AsyncSession, incident_id: int) -> int:
    """The caller holds the policies' lock, and changes the incident's rules."""
    await notify(session, SNAPSHOTS)
    return (await revisions_of(session, [incident_id])).get(incident_id, 0) + 1


def end(mitigation: Mitigation, revision: int, why: str) -> None:
    mitigation.ended_at, mitigation.ending, mitigation.changed_in = now(), why, revision
    mitigation.confirm_by = None


def _still_lacking(
    namesakes: list[Mitigation], rule: dict[str, Any], hosts: Hosts, *, provisional: bool
) -> Hosts:
    """The hosts on which the rule changes something. What is enforced is never weakened in passing."""
    hosts = dict(hosts)
    for old in namesakes:
        if not (shared := hosts.keys() & set(old.host_ids)):
            continue
        demotes = rule["mode"] == "observe" and old.rule.get("mode") != "observe"
        if plain(old.rule) == plain(rule) and (demotes or old.rule.get("mode") == rule["mode"]):
            hosts = {host_id: name for host_id, name in hosts.items() if host_id not in shared}
        elif demotes or (provisional and old.rule.get("mode") != "observe"):
            doing = "observe" if demotes else "try with an undo timer"
            why = (
                f"{old.name} is enforced, and would stop dropping: to {doing}, give the new rule another name"
            )
            raise HttpProblem(409, why)
    return hosts


async def add_rules(
    session: AsyncSession,
    actor: Actor,
    incident: Incident,
    addition: IncidentAddition,
    confirm_by: datetime | None,
) -> SavedRules:
    """On each host that it goes to, a rule takes its namesake's place and counters."""
    await lock_policies(session)
    draft, routes = await _checked(session, incident, addition), await routes_of(session, incident, addition)
    live = await live_mitigations(session, BY_PEOPLE, Mitigation.incident_id == incident.id)
    if not confirm_by and (pending := next((each for each in live if each.confirm_by), None)):
        if pending.name in {rule.name for rule in draft.rules}:
            raise HttpProblem(409, f"{pending.name} is provisional: confirm it or remove it first")
    revision, expires = await next_revision(session, incident.id), now() + await idle_time(session) * SLACK
    added: dict[str, Hosts] = {}
    for rule, route in zip(draft.rules, routes, strict=True):
        namesakes = [each for each in live if each.name == rule.name]
        if not (
            hosts := _still_lacking(namesakes, rule.document(), route.hosts, provisional=bool(confirm_by))
        ):
            continue
        for old in namesakes:
            rest = {i: name for i, name in zip(old.host_ids, old.host_names, strict=True) if i not in hosts}
            if rest:
                old.host_ids, old.host_names = list(rest), list(rest.values())
            else:
                end(old, revision, f"{actor.name} replaced it")
        new = Mitigation(
            incident_id=incident.id, rule=rule.document(), lists=sorted(rule.lists), author=actor.name
        )
        new.host_ids, new.host_names, new.addresses = list(hosts), list(hosts.values()), route.addresses
        new.started_at, new.expires_at, new.confirm_by = now(), expires, confirm_by
        new.added_in = new.changed_in = revision
        session.add(new)
        added[rule.name] = hosts
    if not added:
        return SavedRules(name=draft.name, revision=revision - 1, change="unchanged", confirm_by=None)
    await check_host_limits(session, "rules")
    names = sorted({name for hosts in added.values() for name in hosts.values()})
    text = f"{addition.mode.title()} {listed(list(added), 6)} on {listed(names, 5)}."
    add_event(session, incident.id, "rule", text, actor.name).revision = revision
    details = {"rules": list(added), "hosts": len(names), "mode": addition.mode, "confirm_by": confirm_by}
    audit(session, actor, "incident.mitigate", str(incident.id), message=text, after=details)
    change = "updated" if live else "created"
    return SavedRules.model_validate(
        {"name": draft.name, "revision": revision, "change": change, "confirm_by": confirm_by}
    )


async def confirm_rules(session: AsyncSession, actor: Actor, incident: Incident) -> None:
    await lock_policies(session)
    pending = await live_mitigations(
        session, Mitigation.incident_id == incident.id, Mitigation.confirm_by.is_not(None)
    )
    if not pending or any(each.confirm_by and each.confirm_by <= now() for each in pending):
        raise HttpProblem(
            409, "no rule of this incident waits for confirmation: any that did has been undone"
        )
    revision = await next_revision(session, incident.id)
    for each in pending:
        each.confirm_by, each.changed_in = None, revision
    text = f"Confirm {listed([each.name for each in pending], 6)}."
    add_event(session, incident.id, "rule", text, actor.name)
    audit(session, actor, "incident.confirm", str(incident.id), message=text)


async def remove_rule(
    session: AsyncSession, actor: Actor, incident: Incident, name: str, only: int | None
) -> None:
    """The hosts are told, so that none puts it back by itself during this attack."""
    await lock(session, LOCK)
    await lock_policies(session)
    live = await live_mitigations(session, Mitigation.incident_id == incident.id, ~Mitigation.leaving)
    named = [each for each in live if each.name == name]
    if only is not None:
        kinds = {each.kind for each in named if each.id == only}
        named = [each for each in named if each.kind in kinds]
    if not named:
        raise HttpProblem(404, f"incident {incident.id} has no rule {name!r} in force")
    revision, why = await next_revision(session, incident.id), f"{actor.name} removed it"
    for each in named:
        if each.attack_id is None:
            end(each, revision, why)
        else:
            each.leaving, each.ending = True, why
        under_attack = select(HostAttack).where(among(HostAttack.host_id.expression, each.host_ids))
        for row in await session.scalars(under_attack.filter_by(ended_at=None)):
            row.removed = [*(row.removed or ()), each.rule]
    add_event(session, incident.id, "rule", f"Remove {name}.", actor.name)
    audit(session, actor, "incident.unmitigate", str(incident.id), message=f"Remove {name}")
