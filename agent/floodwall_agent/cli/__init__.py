"""The `floodwall-agent` command. Each command imports what it needs, so that the quick ones start quickly."""

import atexit
import gc
import os
import sys
from typing import NoReturn

import typer

from ..errors import AgentError
from .commands import app


def main() -> None:
    # NumPy would start a thread for each core, for linear algebra that the agent never does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make much that lasts. Searching it for cycles, also at the exit, would take half of a start.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        status = app(prog_name="floodwall-agent", standalone_mode=False)
    except typer.TyperException as error:
        _fail(f"{error.format_message()} (see floodwall-agent --help)")
    except AgentError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.exit(status)


def _fail(message: str) -> NoReturn:
    sys.exit(f"floodwall-agent: {' '.join(message.split())}")
