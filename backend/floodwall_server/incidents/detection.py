"""Hosts' alarms become incidents: one for an attack, however many hosts it hits."""

from collections import defaultdict
from datetime import timedelta
from functools import partial

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.values import parse_duration

from ..core.database import lock, now
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..telemetry.readings import fresh_hosts
from ..telemetry.tables import HostTraffic
from .alarms import LOWEST_SHARE, alarm_of
from .baselines import usual_traffic
from .findings import LEAD, Findings, HostAlarm
from .lifecycle import announce_changes, end_incident
from .settings import DETECTION, DetectionSettings
from .tables import Incident

LOCK = "incidents"
_EVERY_SECONDS = 0.5
# Hosts that are hit within this time of an incident's start belong to it, whatever the vector.
_SAME_WAVE = timedelta(minutes=1)
_LARGEST_PACKET_BITS = 8 * 9000


async def _alarms(session: AsyncSession, settings: DetectionSettings) -> list[HostAlarm]:
    least_pps = min(min(t.pps, t.bps / _LARGEST_PACKET_BITS) for t in (settings.default, *settings.by_label))
    # Estimates run somewhat above or below the counters.
    hosts = await fresh_hosts(session, HostTraffic.received_pps >= least_pps * LOWEST_SHARE / 2)
    usual = await usual_traffic(session, [host.id for host in hosts]) if hosts else {}
    return [
        HostAlarm(host.id, host.name, alarm)
        for host in hosts
        if (alarm := alarm_of(host.reading, settings.thresholds_of(host.labels), usual.get(host.id)))
    ]


def _incident_of(alarm: HostAlarm, findings: dict[Incident, Findings]) -> Incident | None:
    for incident, found in findings.items():
        if alarm.id in found.hosts:
            return incident
    for incident, found in findings.items():
        shares_vector = any(entry[0] in found.vectors for entry in alarm.alarm.vectors)
        if shares_vector or now() - incident.started_at < _SAME_WAVE:
            return incident
    return None


async def detect(runtime: Runtime, session: AsyncSession) -> None:
    await lock(session, LOCK)
    settings, time = await DETECTION.get(session), now()
    open_ones = await session.scalars(
        select(Incident).where(Incident.ended_at.is_(None)).order_by(Incident.id)
    )
    findings = {incident: incident.findings for incident in open_ones}
    grouped: defaultdict[Incident | None, list[HostAlarm]] = defaultdict(list)
    for alarm in await _alarms(session, settings):
        grouped[_incident_of(alarm, findings)].append(alarm)
    for known, alarms in grouped.items():
        incident = known or Incident(started_at=time - LEAD, stored_findings={})
        before, after = findings.get(incident, Findings()), incident.findings
        after.add(alarms, time)
        incident.last_attack_at, incident.stored_findings = time, after.model_dump(mode="json")
        session.add(incident)
        await session.flush()
        await announce_changes(runtime, session, incident, before, after)
    calm = timedelta(seconds=parse_duration(settings.close_after))
    for incident in findings:
        if time - incident.last_attack_at >= calm:
            await end_incident(runtime, session, incident, f"Ended after {settings.close_after} of calm.")


async def detect_attacks(runtime: Runtime) -> None:
    await once_every(runtime, "detection", _EVERY_SECONDS, partial(detect, runtime))
