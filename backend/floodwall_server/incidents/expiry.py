"""Ends the rules that people gave an incident, once nobody has confirmed them or no attack needs them."""

from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from operator import attrgetter

from sqlalchemy import exists, select
from sqlalchemy.ext.asyncio import AsyncSession

from ..audit.service import audit
from ..auth.access import SYSTEM
from ..core.database import now
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..defence.queries import BY_PEOPLE, live_mitigations
from ..defence.tables import Mitigation
from ..notifications.outbox import announce
from ..notifications.sending import Notice
from ..revisions.queries import lock_policies
from ..telemetry.tables import RuleTotal
from .findings import UNKNOWN
from .lifecycle import Uptime
from .mitigations import end, next_revision
from .record import add_event
from .tables import Incident
from .temporary import SLACK, idle_time
from .words import listed

_ANY_IN_FORCE = exists().where(Mitigation.ended_at.is_(None), BY_PEOPLE)


class _Needs:
    """A rule is needed while it stops packets on a host that is under attack.

    Real clients also meet a cookie rule, and scans a drop rule, so its counters alone would keep it for ever.
    """

    def __init__(
        self, incidents: list[Incident], busy_at: dict[tuple[str, str], float], idle: timedelta
    ) -> None:
        hosts = [host for incident in incidents for host in incident.findings.hosts.values()]
        self._attacked_at = {host.id: host.last_at for host in sorted(hosts, key=attrgetter("last_at"))}
        self._silent = {host.id for host in hosts if host.standing in UNKNOWN}
        self._busy_at, self._idle = busy_at, idle

    def later_expiry(self, rule: Mitigation) -> datetime | None:
        attacked = max((self._attacked_at[i] for i in rule.host_ids if i in self._attacked_at), default=None)
        if rule.expires_at is None or attacked is None:
            return None
        busy = datetime.fromtimestamp(max(self._busy_at.get((rule.policy, rule.name), 0), 0), UTC)
        needed = now() if self._silent.intersection(rule.host_ids) else min(busy, attacked)
        return needed + self._idle * SLACK if rule.expires_at < needed + self._idle else None


async def _lapse(session: AsyncSession, incident_id: int, rules: list[Mitigation], revision: int) -> None:
    for rule in rules:
        end(rule, revision, "it was not confirmed in time")
    text = f"Not confirmed in time, and undone: {listed([rule.name for rule in rules], 6)}."
    add_event(session, incident_id, "rule", text)
    audit(session, SYSTEM, "incident.lapse", str(incident_id), message=text)
    await announce(session, Notice(f"Floodwall: rules for incident {incident_id} were undone", text, "info"))


async def keep_while_needed(runtime: Runtime, session: AsyncSession) -> None:
    if not (live := await live_mitigations(session, BY_PEOPLE)):
        return
    used = select(RuleTotal.policy, RuleTotal.name, RuleTotal.busy_at).where(
        RuleTotal.policy.in_({rule.policy for rule in live})
    )
    busy_at = {(policy, name): time for policy, name, time in await session.execute(used) if time}
    incidents = list(await session.scalars(select(Incident).filter_by(ended_at=None)))
    needs = _Needs(incidents, busy_at, await idle_time(session))
    # A host extends a rule by itself while the server is away, and must have its say first.
    may_expire = runtime.service(Uptime).has_heard_everyone

    def has_lapsed(rule: Mitigation) -> bool:
        return rule.confirm_by is not None and rule.confirm_by <= now()

    def has_expired(rule: Mitigation) -> bool:
        return may_expire and rule.expires_at is not None and rule.expires_at <= now()

    if not any(has_lapsed(rule) or has_expired(rule) or needs.later_expiry(rule) for rule in live):
        return
    await lock_policies(session)
    live = sorted(await live_mitigations(session, BY_PEOPLE), key=attrgetter("incident_id"))
    for incident_id, found in groupby(live, attrgetter("incident_id")):
        rules, revision = list(found), await next_revision(session, incident_id)
        if any(map(has_lapsed, rules)):
            await _lapse(session, incident_id, [rule for rule in rules if rule.confirm_by], revision)
        for rule in (rule for rule in rules if rule.ended_at is None):
            if later := needs.later_expiry(rule):
                rule.expires_at, rule.changed_in = later, revision
            elif has_expired(rule):
                end(rule, revision, "it expired")


async def keep_mitigations_while_needed(runtime: Runtime) -> None:
    await once_every(runtime, "mitigations", 1, partial(keep_while_needed, runtime), only_while=_ANY_IN_FORCE)
