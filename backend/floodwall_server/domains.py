"""What the server is made of. Importing this also registers every table."""

from fastapi import APIRouter

from . import health
from .accounts import second_factor, sessions, tokens, users
from .audit import routes as audit
from .bans import routes as bans
from .blocks import routes as blocks
from .configuration import routes as configuration
from .cookie_groups import keeper
from .cookie_groups import routes as cookie_groups
from .core import lookout
from .core.config import Role
from .core.runtime import Task
from .entries import store as entries
from .fleet import enrollment, labels, package
from .fleet import routes as hosts
from .geo import routes as geo
from .geo import updates as geo_updates
from .incidents import addresses, events, expiry, lifecycle, rule_routes, sample_routes, temporary
from .incidents import ingest as attacks
from .incidents import routes as incidents
from .link import pusher, recorder, requests
from .link import routes as link
from .lists import entry_routes as list_entries
from .lists import feeds
from .lists import routes as lists
from .lookup import routes as lookup
from .metrics import routes as metrics
from .notifications import outbox
from .notifications import routes as notifications
from .policies import apply, deleted, history, provisional, rules, status, templates
from .policies import routes as policies
from .review import routes as review
from .rollouts import routes as rollouts
from .rollouts import staging
from .settings import store as settings
from .sign_on import members
from .sign_on import routes as sign_on
from .telemetry import ingest, live, rollup, watches
from .telemetry import routes as telemetry
from .upstream import announcer
from .upstream import routes as upstream
from .web import reference

# Under /api/v1.
API_ROUTERS: list[APIRouter] = [
    health.router,
    policies.router,
    status.router,
    rules.router,
    history.router,
    deleted.router,
    templates.router,
    apply.router,
    configuration.router,
    rollouts.router,
    cookie_groups.router,
    blocks.router,
    review.router,
    lists.router,
    list_entries.router,
    geo.router,
    lookup.router,
    hosts.router,
    labels.router,
    bans.router,
    enrollment.router,
    package.router,
    sessions.router,
    second_factor.router,
    sign_on.router,
    users.router,
    tokens.router,
    audit.router,
    settings.router,
    telemetry.router,
    incidents.router,
    addresses.router,
    rule_routes.router,
    sample_routes.router,
    upstream.router,
    notifications.router,
    notifications.webhook_router,
]

ROOT_ROUTERS: list[APIRouter] = [
    link.router,
    metrics.router,
    reference.router,
]

# Each runs in every process that has its role, and starts again when it fails.
TASKS: dict[Role, list[Task]] = {
    "links": [
        pusher.push_snapshots,
        recorder.record_hosts,
        ingest.ingest_reports,
        ingest.publish_last_seconds,
        watches.answer_watches,
        requests.relay_requests,
        attacks.ingest_attacks,
    ],
    "api": [live.stream_live_events],
    "jobs": [
        recorder.forget_old_records,
        requests.forget_old_requests,
        provisional.undo_lapsed_revisions,
        staging.advance_rollouts,
        entries.delete_ended_entries,
        feeds.refresh_feeds,
        geo_updates.refresh_databases,
        sessions.forget_expired_sessions,
        members.check_members,
        rollup.roll_up_history,
        rollup.prune_history,
        lifecycle.follow_incidents,
        expiry.keep_mitigations_while_needed,
        temporary.keep_rules_while_used,
        events.publish_incident_events,
        outbox.deliver_notices,
        keeper.keep_cookie_groups,
        announcer.announce_upstream,
        # Last, so that its first look is for all the others.
        lookout.look_out,
    ],
}
