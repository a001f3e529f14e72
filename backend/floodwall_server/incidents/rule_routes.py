"""From samples to rules in force: suggest, preview, apply."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from fastapi import Body, Query
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.model import Policy, Rule
from floodwall_policy.planning.walk import inactive_state
from floodwall_policy.verdicts.matcher import Lists

from ..auth.access import Operator, Viewer
from ..core.database import now
from ..core.dependencies import CurrentRuntime, Db, WriteDb
from ..core.paging import Page
from ..core.problems import invalid
from ..core.schemas import IdInPath, NameInPath
from ..lists import service as lists
from ..policies.checks import unknown_lists
from ..policies.examples import POLICY
from ..policies.parameters import ConfirmBy
from ..policies.service import SavedPolicy
from ..routing import api_router
from .effects import SetEffect, WorstHit, effect_of, effects_on, worst_hit
from .evidence import Evidence, SampledPackets, batches_of
from .mitigations import add_rules, confirm_rules, remove_rule
from .routes import find_incident
from .rule_states import rules_of
from .sampling import HostSamples, SampleAnswer, ask, busiest_hosts
from .schemas import (
    IncidentAddition,
    IncidentRule,
    Previewed,
    SavedRules,
    SuggestedRule,
    Suggestions,
    TemporaryRules,
)
from .suggestions import Joined, suggestions_of
from .tables import Incident
from .temporary import apply_rules, temporary_policy

router = api_router("incidents")


async def _evidence_of(session: AsyncSession, incident: Incident) -> Evidence:
    return await asyncio.to_thread(
        Evidence.of, *await batches_of(session, incident), incident.findings.vectors
    )


def _offered(joined: Joined) -> SuggestedRule:
    hits = [WorstHit(host=row.host_name, **dict(s.harm)) for row, s in joined.parts if s.harm]
    worst = max(hits, key=lambda hit: hit.share, default=None)
    caution = next((suggestion.caution for _, suggestion in joined.parts if suggestion.caution), None)
    _, first = joined.parts[0]
    hosts = joined.hosts
    return SuggestedRule(
        rule=joined.rule,
        vector=first.vector,
        remedy=first.remedy,
        hosts=sorted(hosts.values()),
        addresses={hosts[host_id]: own for host_id, own in joined.addresses.items()},
        coverage=min(suggestion.coverage for _, suggestion in joined.parts),
        harm=worst.share if worst else 0,
        worst=worst,
        caution=caution,
        harmless=not (worst or caution),
    )


@router.get("/incidents/{id}/suggestions")
async def get_suggestions(_: Operator, db: Db, id: IdInPath) -> Suggestions:
    """The rules that the hosts suggest for what gets through now, each with its harm where that is worst."""
    incident = await find_incident(db, id)
    offered = list(map(_offered, await suggestions_of(db, id)))
    harmless = [Rule.model_validate(each.rule) for each in offered if each.harmless]
    return Suggestions(
        rules=offered,
        effects=await asyncio.to_thread(effects_on, await _evidence_of(db, incident), harmless, {}),
        hosts_reached=len({name for each in offered for name in each.hosts}),
    )


@router.get("/incidents/{id}/rules")
async def list_incident_rules(_: Viewer, db: Db, id: IdInPath) -> Page[IncidentRule]:
    """The incident's mitigations, oldest first, with those that have ended."""
    return Page(items=await rules_of(db, (await find_incident(db, id)).id), next=None)


@router.post("/incidents/{id}/rules")
async def apply_incident_rules(
    operator: Operator, db: WriteDb, id: IdInPath, body: IncidentAddition, confirm_by: ConfirmBy
) -> SavedRules:
    """Give rules to the attacked hosts: a suggestion to those that made it, and others by their `dst`.

    A rule replaces its namesake. Its `mode` is set, and it lasts while an attack needs it.
    """
    return await add_rules(db, operator, await find_incident(db, id), body, confirm_by)


@router.post("/incidents/{id}/confirm", status_code=204)
async def confirm_incident_rules(operator: Operator, db: WriteDb, id: IdInPath) -> None:
    """Keep the rules that were applied with `confirm_within`."""
    await confirm_rules(db, operator, await find_incident(db, id))


@router.delete("/incidents/{id}/rules/{name}", status_code=204)
async def remove_incident_rule(
    operator: Operator,
    db: WriteDb,
    id: IdInPath,
    name: NameInPath,
    only: Annotated[
        int | None, Query(ge=1, lt=2**53, description="Of several with the name, this `id`.")
    ] = None,
) -> None:
    """Take a rule off its hosts, whoever made it. No host puts it back by itself during this attack."""
    await remove_rule(db, operator, await find_incident(db, id), name, only)


@router.post("/temporary-rules")
async def apply_temporary_rules(
    operator: Operator, db: WriteDb, body: TemporaryRules, confirm_by: ConfirmBy
) -> SavedPolicy:
    """Add rules that expire when idle, as an incident's do, without an incident."""
    return await apply_rules(
        db, operator, temporary_policy(body.hosts), body.hosts, body.rules, body.mode, confirm_by
    )


def _effects_now(rules: Sequence[Rule], named: Lists, replies: Sequence[SampleAnswer]) -> list[SetEffect]:
    def parts(side: str) -> list[SampledPackets]:
        batches = (HostSamples.of(reply.host, reply.time, getattr(reply.reply, side)) for reply in replies)
        return [SampledPackets(batch, batch.seen) for batch in batches]

    earlier = effect_of(rules, named, "earlier", before := parts("baseline"))
    passed = [SampledPackets(batch, [s for s in seen if not s.stopped]) for batch, seen in before]
    earlier.worst = worst_hit(rules, named, [], passed)
    return [effect_of(rules, named, "recent", parts("recent")), earlier]


@router.post("/preview")
async def preview_policy(
    _: Operator,
    runtime: CurrentRuntime,
    policy: Annotated[Policy, Body(examples=[POLICY])],
    incident: Annotated[
        int | None, Query(ge=1, lt=2**53, description="Use this incident's samples, and not fresh ones.")
    ] = None,
) -> Previewed:
    """What a draft, by itself, would do to sampled traffic of the hosts that it selects. Nothing is saved."""
    rules = [rule for rule in policy.rules if inactive_state(rule, now()) is None]
    async with runtime.transaction() as session:
        if unknown := await unknown_lists(session, policy):
            raise invalid("rules", unknown[0].message)
        named = await lists.load(session, policy.lists)
        if incident:
            found = await find_incident(session, incident)
            evidence = await _evidence_of(session, found)
            return Previewed(
                hosts_sampled=len({part.batch.host for part in evidence.attack}),
                hosts_selected=len(found.findings.hosts),
                effects=await asyncio.to_thread(effects_on, evidence, rules, named),
            )
        host_ids, selected = await busiest_hosts(session, policy.hosts or {})
    replies = list((await ask(runtime, host_ids, baseline=True)).values())
    effects = await asyncio.to_thread(_effects_now, rules, named, replies)
    return Previewed(hosts_sampled=len(replies), hosts_selected=selected, effects=effects)
