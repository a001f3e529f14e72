"""What is written down, and who is told, when an incident starts, grows and ends."""

from sqlalchemy.ext.asyncio import AsyncSession

from ..core.database import now
from ..core.runtime import Runtime
from ..notifications.outbox import announce
from ..notifications.sending import Notice
from .findings import Findings, listed
from .record import add_event, make_record
from .tables import Incident


def _rate(value: float, unit: str) -> str:
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g} {prefix}{unit}"
    return f"{value:.0f} {unit}"


def _peak(findings: Findings) -> str:
    return f"{_rate(findings.peak_pps, 'pps')}, {_rate(findings.peak_bps, 'bit/s')}"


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


async def announce_changes(
    runtime: Runtime, session: AsyncSession, incident: Incident, before: Findings, after: Findings
) -> None:
    headline = None
    if not before.hosts:
        add_event(session, incident.id, "started", f"Detected: {after.title}, at {_peak(after)}.")
        headline = after.title
    else:
        if vectors := [vector.title for name, vector in after.vectors.items() if name not in before.vectors]:
            add_event(session, incident.id, "grew", f"{listed(vectors, 5)} joined the attack.")
        if hosts := [host.name for key, host in after.hosts.items() if key not in before.hosts]:
            add_event(session, incident.id, "grew", f"The attack reached {listed(hosts, 5)}.")
    if after.upstream_advice and not before.upstream_advice:
        add_event(session, incident.id, "link_full", after.upstream_advice)
        headline = f"{after.title}; the link is full"
    if headline:
        title = f"Floodwall incident {incident.id}: {headline}"
        await announce(session, Notice(title, _details(runtime, incident, after), "failure"))


async def end_incident(
    runtime: Runtime, session: AsyncSession, incident: Incident, why: str, author: str | None = None
) -> None:
    incident.ended_at, findings = now(), incident.findings
    incident.record = (await make_record(session, incident)).model_dump(mode="json")
    add_event(session, incident.id, "ended", why, author)
    title = f"Floodwall incident {incident.id} has ended: {findings.title}"
    await announce(session, Notice(title, f"{why}\n{_details(runtime, incident, findings)}", "success"))
