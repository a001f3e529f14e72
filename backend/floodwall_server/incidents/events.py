"""Tells webhooks of each step in an incident's timeline, with the incident as it then stands."""

from functools import partial

from sqlalchemy import exists, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from ..core.config import Config
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..notifications.outbox import publish
from .schemas import IncidentSummary
from .tables import Incident, IncidentEvent

_TYPES = {
    "started": "incident.started",
    "grew": "incident.changed",
    "link_full": "incident.link_full",
    "rule": "incident.mitigation",
    "automatic": "incident.mitigation",
    "upstream": "incident.mitigation",
    "ended": "incident.ended",
}
_ANY_UNPUBLISHED = exists().where(~IncidentEvent.is_published)


async def publish_events(config: Config, session: AsyncSession) -> None:
    """An event is marked in the transaction that queues it, so none is lost and none is queued twice."""
    marking = update(IncidentEvent).filter_by(is_published=False).values(is_published=True)
    marked = await session.scalars(marking.returning(IncidentEvent))
    # A host's first report can bring the rule that it has made already.
    events = sorted(marked, key=lambda event: (event.kind != "started", event.id))
    if not events:
        return
    found = await session.scalars(select(Incident).where(Incident.id.in_({e.incident_id for e in events})))
    incidents = {incident.id: incident for incident in found}
    for event in (event for event in events if event.kind in _TYPES):
        incident, address = incidents[event.incident_id], config.public_url
        data = {
            "time": event.time,
            "text": event.text,
            "author": event.author,
            "url": address and f"{address.rstrip('/')}/incidents/{incident.id}",
            "hosts": sorted(host.name for host in incident.findings.hosts.values()),
            "incident": IncidentSummary.of(incident).model_dump(mode="json"),
        }
        await publish(session, _TYPES[event.kind], data)


async def publish_incident_events(runtime: Runtime) -> None:
    await once_every(
        runtime, "incident events", 1, partial(publish_events, runtime.config), only_while=_ANY_UNPUBLISHED
    )
