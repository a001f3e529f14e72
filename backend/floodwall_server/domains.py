"""What the server is made of. Importing this also registers every table."""

from fastapi import APIRouter

from . import health
from .audit import routes as audit
from .core import jobs  # noqa: F401
from .core.runtime import Task
from .hosts import tables as _hosts  # noqa: F401
from .policies import tables as _policies  # noqa: F401
from .settings import management
from .telemetry import ingest, live, rollup, tops
from .telemetry import routes as telemetry

# Under /api/v1.
API_ROUTERS: list[APIRouter] = [
    health.router,
    audit.router,
    management.router,
    telemetry.router,
]

ROOT_ROUTERS: list[APIRouter] = []

# Each runs on every replica, and starts again when it fails.
TASKS: list[Task] = [
    ingest.ingest_reports,
    tops.answer_watches,
    live.stream_live_events,
    rollup.roll_up_history,
    rollup.prune_history,
]
