"""Questions about a draft. None of them changes anything."""

import asyncio

from fastapi import Request
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.documents import validate_policy, with_lines
from floodwall_policy.language.errors import DocumentError
from floodwall_policy.language.model import Policy
from floodwall_policy.language.received import edited_policy

from ..auth.access import Viewer
from ..core.bodies import is_json, with_parsed_body
from ..core.dependencies import Db
from ..core.problems import field_errors, invalid
from ..geo.service import current_geo
from ..hosts.presence import load_status
from ..hosts.tables import Host
from ..incidents.mitigations import draft_of
from ..incidents.routes import find_incident
from ..incidents.schemas import AddedRules
from ..incidents.temporary import adding_rules, temporary_policy
from ..policies.checks import check_policy, unknown_lists
from ..policies.examples import POLICY
from ..revisions.queries import SERVER_PREFIX, all_heads, document_of, find_head
from ..routing import api_router
from .drift import drift_of
from .fleet import load_fleet
from .review import Reviewer
from .schemas import Checked, Review, ReviewRequest, Trace, TraceRequest
from .trace import trace

router = api_router("review")

_ANY_TEXT = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": {}, "example": POLICY},
            "application/yaml": {"schema": {"type": "string"}},
        },
    }
}


@router.post("/check", openapi_extra=_ANY_TEXT)
async def check_document(_: Viewer, db: Db, request: Request) -> Checked:
    """Check a policy in YAML or JSON as a save would. It answers 200 with errors too."""
    text, as_json = await request.body(), is_json(request)
    try:
        parsed = await with_parsed_body(request)
        policy = await asyncio.to_thread(validate_policy, await parsed.json())
        await check_policy(db, policy)
    except DocumentError as error:
        problems = error.problems
        if problems[0].path and not as_json:
            problems = await asyncio.to_thread(with_lines, problems, text)
        return Checked(document=None, errors=field_errors(problems))
    return Checked(document=policy.document(), errors=[])


@router.post("/review")
async def review_policies(_: Viewer, db: Db, body: ReviewRequest) -> Review:
    """What a save would change: the hosts reached, each rule's layer on each kind of host, and warnings."""
    drafts = {}
    for index, policy in enumerate(body.policies):
        if policy.name in drafts:
            raise invalid(f"policies[{index}].name", f"two documents are named {policy.name!r}")
        drafts[policy.name] = policy
        try:
            await check_policy(db, policy)
        except DocumentError as error:
            raise error.within("policies", index) from None
    # Read first, so that a save in between makes the ETag stale and never the review.
    heads = {head.name: head for head in await all_heads(db)}
    for name in body.delete:
        if name in drafts or name not in heads:
            raise invalid(
                "delete",
                f"{name!r} is also to be saved" if name in drafts else f"there is no policy {name!r}",
            )
    if rules := body.temporary_rules:
        drafts |= await _with_rules(db, temporary_policy(rules.hosts), rules.hosts, rules)
    if added := body.incident_rules:
        draft = await draft_of(db, await find_incident(db, added.incident), added)
        drafts[draft.name] = draft
    fleet = await load_fleet(db, drafts.values())
    pruned = (n for n in fleet.saved if body.prune and n not in drafts and not n.startswith(SERVER_PREFIX))
    gone = dict.fromkeys((*body.delete, *pruned))
    reviewer = Reviewer(fleet, {name: p for name, p in fleet.saved.items() if name not in gone} | drafts)
    reviews = await asyncio.to_thread(lambda: [reviewer.review(n, heads.get(n)) for n in (*drafts, *gone)])
    reached = {name for review in reviews for name in (*review.hosts, *review.leaving_hosts)}
    return Review(policies=reviews, drift=drift_of(h for h in fleet.hosts if h.view.name in reached))


async def _with_rules(
    session: AsyncSession, name: str, hosts: dict[str, str], added: AddedRules
) -> dict[str, Policy]:
    head = await find_head(session, name)
    change = await adding_rules(session, name, hosts, added.rules, added.mode)
    policy = edited_policy(change(await document_of(session, head.revision) if head else None))
    await check_policy(session, policy)
    return {name: policy}


@router.post("/trace")
async def trace_packet(_: Viewer, db: Db, body: TraceRequest) -> Trace:
    """What happens to this packet on this host: the rule, the list entry and the layer."""
    fleet = await load_fleet(db, [body.draft] if body.draft else [], Host.name == body.host)
    if not fleet.hosts:
        raise invalid("host", f"there is no host {body.host!r}")
    if body.draft and (unknown := await unknown_lists(db, body.draft)):
        raise invalid("draft", unknown[0].message)
    (host,) = fleet.hosts
    status = await load_status(db, host.view.id)
    current = {outcome.name for outcome in host.view.summary.policies if outcome.in_force == outcome.revision}
    reported = {
        (rule.interface, f"{rule.policy}/{rule.name}"): rule.layer
        for rule in (status.rules if status else ())
        if rule.policy in current
    }
    return await asyncio.to_thread(trace, fleet, host, body, reported, await current_geo(db))
