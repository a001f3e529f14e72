"""The `floodwall-lab` command."""

import gc
import json
import resource
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from floodwall_lab import demo as story
from floodwall_lab.bench.results import Effort
from floodwall_lab.bench.runner import SECTIONS, run_bench
from floodwall_lab.errors import LabError
from floodwall_lab.run import BUNDLED, print_outcome, read_scenario, run_scenario
from floodwall_lab.stack import Stack
from floodwall_lab.stack.control import converse
from floodwall_lab.stack.fleet import THREE_HOSTS
from floodwall_lab.traffic.scenario import LONGEST_SECONDS
from floodwall_policy.language.errors import InputError

app = typer.Typer(
    help="Test hosts in network namespaces, and traffic that can reach nothing else. It needs root.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
console = Console(highlight=False)
Json = Annotated[bool, typer.Option("--json", envvar="FLOODWALL_JSON", help="Print JSON.")]
Port = Annotated[
    int,
    typer.Option(min=0, max=65535, envvar="FLOODWALL_PORT", help="The server's port. 0 takes a free one."),
]


@app.command()
def demo(port: Port = 0) -> None:
    """Run a server and three protected hosts through ordinary traffic and an attack."""
    story.demo(console, port)


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(help=f"A scenario file, or one of: {', '.join(BUNDLED)}.")],
    policy: Annotated[
        Path | None, typer.Option(envvar="FLOODWALL_POLICY", help="A policy file to put in force first.")
    ] = None,
    lists: Annotated[
        list[str] | None,
        typer.Option(
            "--list", metavar="NAME=FILE", envvar="FLOODWALL_LIST", help="A list that the policy names."
        ),
    ] = None,
    layers: Annotated[
        str | None,
        typer.Option(envvar="FLOODWALL_LAYERS", help="The layers that it may use, such as tc,raw."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Send a scenario's streams to a new lab host, and count what got through."""
    options = [f"--list={named}" for named in lists or ()] + ([f"--layers={layers}"] if layers else [])
    if options and not policy:
        raise LabError("--list and --layers go with --policy")
    outcome = run_scenario(read_scenario(scenario), [str(policy.absolute()), *options] if policy else [])
    if as_json:
        print(json.dumps(outcome, indent=2))
    else:
        print_outcome(console, outcome)


@app.command()
def stack(
    port: Port = 0,
    hosts: Annotated[
        int,
        typer.Option(min=0, max=len(THREE_HOSTS), envvar="FLOODWALL_HOSTS", help="How many hosts to start."),
    ] = len(THREE_HOSTS),
) -> None:
    """Start the demo's server and hosts, and obey lines of JSON until the input ends, or for an hour."""
    signal.alarm(LONGEST_SECONDS)
    with Stack(dict(list(THREE_HOSTS.items())[:hosts]), port=port) as running:
        for reply in converse(running, sys.stdin):
            print(json.dumps(reply), flush=True)


@app.command()
def bench(
    sections: Annotated[
        list[str] | None, typer.Argument(help=f"Any of: {', '.join(SECTIONS)}. The default is all of them.")
    ] = None,
    quick: Annotated[
        bool,
        typer.Option("--quick", envvar="FLOODWALL_QUICK", help="Fewer rounds, and not the largest sizes."),
    ] = False,
    only: Annotated[
        str,
        typer.Option(envvar="FLOODWALL_ONLY", help="Measure the packet costs whose 'row, column' matches."),
    ] = "",
    output: Annotated[
        Path | None, typer.Option(envvar="FLOODWALL_OUTPUT", help="A folder for bench.json and bench.svg.")
    ] = None,
    time_limit: Annotated[
        float, typer.Option(min=1, envvar="FLOODWALL_TIME_LIMIT", help="Seconds after which a section fails.")
    ] = Effort.time_limit,
    as_json: Json = False,
) -> None:
    """Measure Floodwall beside its peers and its targets. A wrong verdict fails; a missed target does not."""
    tables = Console(highlight=False, stderr=as_json, width=None if sys.stdout.isatty() else 160)
    results = run_bench(tables, sections or (), Effort(quick, only, time_limit), output)
    if as_json:
        print(json.dumps(results, indent=2))
    if results["errors"]:
        raise LabError(f"these sections failed: {', '.join(results['errors'])}")


def main() -> None:
    # Searching what the imports make for cycles would take a third of the start.
    gc.set_threshold(50_000)
    # A thousand simulated agents, or a few dozen test hosts, pass the usual soft limit.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(ending, signal.default_int_handler)
    try:
        app()
    except (LabError, InputError, OSError) as error:
        sys.exit(f"floodwall-lab: {error}")
