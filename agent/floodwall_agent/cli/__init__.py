"""The `floodwall-agent` command. Each command imports what it needs, so that the quick ones start quickly."""

import sys
from typing import NoReturn

import typer

from ..errors import AgentError
from .commands import app


def main() -> None:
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
