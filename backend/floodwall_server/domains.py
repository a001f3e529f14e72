"""What the server is made of. Importing this also registers every table."""

from fastapi import APIRouter

from . import health
from .audit import routes as audit
from .core import jobs  # noqa: F401
from .core.runtime import Task
from .hosts import tables as _hosts  # noqa: F401
from .policies import tables as _policies  # noqa: F401
from .settings import management

# Under /api/v1.
API_ROUTERS: list[APIRouter] = [
    health.router,
    audit.router,
    management.router,
]

ROOT_ROUTERS: list[APIRouter] = []

# Each runs on every replica, and starts again when it fails.
TASKS: list[Task] = []
