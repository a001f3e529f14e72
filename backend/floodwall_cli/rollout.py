"""Waiting until the hosts have answered a change."""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Any

from .client import Client
from .options import CommandError, warn

_LONGEST_WAIT = 600
_MOST_NAMED = 5


def some_of(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def hosts_phrase(count: int) -> str:
    return f"{count} host{'' if count == 1 else 's'}"


def wait_for_hosts(client: Client, policies: Iterable[str], seconds: int) -> None:
    """Fails when a connected host refuses or does not answer. One that is away gets the change on its return."""
    deadline, failures = monotonic() + seconds, []
    for name in policies if seconds > 0 else ():
        left = min(max(deadline - monotonic(), 0), _LONGEST_WAIT)
        status = client.call("GET", f"/policies/{name}/status", wait=left, rules=False)
        by_state: dict[str, list[Any]] = {}
        for host in status["hosts"]:
            by_state.setdefault(host["state"], []).append(host)
        applied = len(by_state.pop("applied", ()))
        print(
            f"{name}: revision {status['revision']} is in force on {applied} of {hosts_phrase(len(status['hosts']))}"
        )
        for state, why in (("offline", "is offline"), ("off", "has filtering switched off")):
            if hosts := by_state.pop(state, None):
                warn(
                    f"{name} is not in force where the host {why}: {some_of([host['name'] for host in hosts])}"
                )
        failures += _failures(name, by_state, seconds)
    if failures:
        raise CommandError("saved, but " + "; ".join(failures))


def _failures(policy: str, by_state: dict[str, list[Any]], seconds: int) -> Iterator[str]:
    outcomes = {"pending": f"got no answer within {seconds} s from", "rolled_back": "was rolled back on"}
    for state, hosts in by_state.items():
        cause = f" ({hosts[0]['error']})" if hosts[0]["error"] else ""
        yield f"{policy} {outcomes.get(state, 'failed on')} {some_of([host['name'] for host in hosts])}{cause}"
