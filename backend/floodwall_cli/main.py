"""The `floodwall` command."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from . import blocks, entries, offline, policies
from .exporting import export
from .options import CommandError
from .serve import serve
from .validate import validate

app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
lists = typer.Typer(help="Work on lists of addresses.", rich_markup_mode=None)

for command in (
    serve,
    validate,
    policies.plan,
    policies.apply,
    policies.confirm,
    export,
    blocks.block,
    blocks.unblock,
    offline.templates,
    offline.replay,
    offline.suggest,
    offline.schema,
):
    app.command()(command)
lists.command("check")(offline.check_list)
for change in (entries.add, entries.remove, entries.withdraw, entries.sync):
    lists.command()(change)
app.add_typer(lists, name="lists")


@app.callback(invoke_without_command=True)
def top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Protects Linux fleets from packet floods."""
    if version:
        from importlib import metadata

        print(f"floodwall {metadata.version('floodwall')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def _is_about_input(error: ValueError) -> bool:
    from floodwall_policy.language.errors import InputError

    return isinstance(error, InputError)


def main() -> None:
    # NumPy would start a thread for each core, for linear algebra that nothing here does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make much that lasts. Searching it for cycles, also at the exit, would take half of a start.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Not Typer's own handling: it exits 2 for a usage error, which is how `plan` says that there are changes.
    try:
        sys.exit(app(standalone_mode=False))
    except typer.Abort:
        message = "interrupted"
    except typer.TyperException as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
    except CommandError as error:
        message = str(error)
    except ValueError as error:
        if not _is_about_input(error):
            raise
        message = str(error)
    sys.exit(f"floodwall: {' '.join(message.splitlines())}")
