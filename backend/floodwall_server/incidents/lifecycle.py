"""Follows each open incident: what is written down, and who is told, when it starts, grows and ends."""

import time
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import exists, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.values import parse_duration

from ..core.bus import SNAPSHOTS, notify
from ..core.database import among, lock, now
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..defence.queries import live_mitigations
from ..defence.settings import DETECTION
from ..defence.tables import HostAttack, Mitigation
from ..hosts.presence import load_hosts
from ..hosts.tables import Host
from ..notifications.outbox import announce
from ..notifications.sending import Notice
from .findings import UNKNOWN, Findings
from .record import add_event, make_record
from .summing import Reported, sum_up
from .tables import Incident
from .words import listed, spell_rate

LOCK = "incidents"
# The silence of an attacked host may be a full link. It keeps the incident open this much longer.
_SILENCE = timedelta(hours=1)
# The reports of an attack's last seconds take this long to reach the chart, which the end copies.
_SETTLING = timedelta(seconds=3)
_RECONNECTING_SECONDS = 60
_MOST_PLACES = 2000
_ANY_OPEN = exists().where(Incident.ended_at.is_(None))


class Uptime:
    """After an outage, hosts need a while to come back. Nothing is given up on before that."""

    def __init__(self, _: Runtime) -> None:
        self.since = time.monotonic()

    @property
    def has_heard_everyone(self) -> bool:
        return time.monotonic() - self.since >= _RECONNECTING_SECONDS


def _peak(findings: Findings) -> str:
    return f"{spell_rate(findings.peak_pps, 'pps')}, {spell_rate(findings.peak_bps, 'bit/s')}"


def _details(runtime: Runtime, incident: Incident, findings: Findings) -> str:
    address = runtime.config.public_url
    lines = (
        f"Since {incident.started_at:%Y-%m-%d %H:%M:%S} UTC. Peak {_peak(findings)}.",
        f"Hosts: {listed([host.name for host in findings.hosts.values()], 10)}.",
        findings.targets and f"Attacked addresses: {listed(list(findings.targets), 10)}.",
        findings.upstream_advice,
        address and f"{address.rstrip('/')}/incidents/{incident.id}",
    )
    return "\n".join(line for line in lines if isinstance(line, str) and line)


async def _announce_changes(
    runtime: Runtime, session: AsyncSession, incident: Incident, before: Findings, after: Findings
) -> None:
    headline = None
    if not before.hosts:
        # The seconds are rounded, and the entry must stand ahead of a rule that was made at that moment.
        seconds = after.outcome.seconds_to_detect - 0.01 if after.outcome else 0
        found_at = incident.started_at + timedelta(seconds=seconds)
        add_event(
            session, incident.id, "started", f"Detected: {after.title}, at {_peak(after)}.", time=found_at
        )
        headline = after.title
    else:
        if vectors := [vector.title for name, vector in after.vectors.items() if name not in before.vectors]:
            add_event(session, incident.id, "grew", f"{listed(vectors, 5)} joined the attack.")
        if hosts := [host.name for key, host in after.hosts.items() if key not in before.hosts]:
            add_event(session, incident.id, "grew", f"The attack reached {listed(hosts, 5)}.")
    for standing, words in UNKNOWN.items():
        had = {key for key, host in before.hosts.items() if host.standing == standing}
        if lost := [h.name for key, h in after.hosts.items() if h.standing == standing and key not in had]:
            add_event(session, incident.id, "grew", f"Under attack, and now {words}: {listed(lost, 5)}.")
    if after.upstream_advice and not before.upstream_advice:
        add_event(session, incident.id, "link_full", after.upstream_advice)
        headline = f"{after.title}; the link is full"
    if headline:
        title = f"Floodwall incident {incident.id}: {headline}"
        await announce(session, Notice(title, _details(runtime, incident, after), "failure"))


async def refresh(runtime: Runtime, session: AsyncSession, incident: Incident) -> list[Reported]:
    """Bring its findings up to date. The caller holds the lock."""
    query = select(HostAttack).filter_by(incident_id=incident.id).order_by(HostAttack.id)
    if not (rows := list(await session.scalars(query))):
        return []
    views = {v.id: v for v in await load_hosts(session, among(Host.id.expression, {r.host_id for r in rows}))}
    reported = [Reported.of(row, views.get(row.host_id), now()) for row in rows]
    rules = await live_mitigations(session, Mitigation.incident_id == incident.id)
    before = incident.findings
    after = sum_up(reported, before, views, rules)
    incident.started_at = min(host.first_at for host in after.hosts.values())
    incident.last_attack_at = max(host.last_at for host in after.hosts.values())
    incident.stored_findings = after.model_dump(mode="json")
    places = {place for each in reported for place in (*each.attack.targets, *each.attack.senders)}
    incident.places = sorted(places)[:_MOST_PLACES]
    await _announce_changes(runtime, session, incident, before, after)
    return reported


async def end_incident(
    runtime: Runtime,
    session: AsyncSession,
    incident: Incident,
    why: str,
    author: str | None = None,
    *,
    as_normal: bool = False,
    at: datetime | None = None,
) -> None:
    """A host that still has the attack open is told to end it."""
    incident.ended_at, findings = at or now(), incident.findings
    incident.record = (await make_record(session, incident)).model_dump(mode="json")
    add_event(session, incident.id, "ended", why, author, time=at)
    still_open = update(HostAttack).filter_by(incident_id=incident.id, ended_at=None)
    await session.execute(still_open.values(dismissed_as_normal=as_normal))
    await notify(session, SNAPSHOTS)
    unknown = any(host.standing in UNKNOWN for host in findings.hosts.values())
    title = f"Floodwall incident {incident.id} {'was closed' if unknown else 'has ended'}: {findings.title}"
    body = f"{why}\n{_details(runtime, incident, findings)}"
    await announce(session, Notice(title, body, "info" if unknown else "success"))


async def follow(runtime: Runtime, session: AsyncSession) -> None:
    still_open = select(Incident).where(Incident.ended_at.is_(None)).order_by(Incident.id)
    await lock(session, LOCK)
    close_after = (await DETECTION.get(session)).close_after
    calm, over = timedelta(seconds=parse_duration(close_after)), f"Ended after {close_after} of calm."
    for incident in list(await session.scalars(still_open)):
        reported = await refresh(runtime, session, incident)
        quiet_for = now() - incident.last_attack_at
        if any(now() - each.row.heard_at < _SETTLING or each.is_active for each in reported):
            continue
        if reported and all(each.standing == "ended" for each in reported):
            last = max(each.row.time_of(each.attack.ended_at or 0) for each in reported)
            await end_incident(runtime, session, incident, over, at=min(last, now()))
        elif not runtime.service(Uptime).has_heard_everyone:
            continue
        elif not any(each.standing in UNKNOWN for each in reported):
            if quiet_for >= calm:
                await end_incident(runtime, session, incident, over)
        elif quiet_for >= calm + _SILENCE:
            why = f"Closed while {listed(incident.findings.concerns, 3)}, so the attack may go on."
            await end_incident(runtime, session, incident, why)


async def follow_incidents(runtime: Runtime) -> None:
    # This starts again after the database has been out of reach, and so were the hosts.
    runtime.service(Uptime).since = time.monotonic()
    await once_every(runtime, "incidents", 1, partial(follow, runtime), only_while=_ANY_OPEN)
