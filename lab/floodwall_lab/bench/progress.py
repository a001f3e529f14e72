"""Says what a long section is doing, and ends one that takes too long."""

import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from rich.console import Console

from floodwall_lab.errors import LabError

REPORT_SECONDS = 15
_doing = "starting"
_found: deque[str] = deque()


class _TimeIsUp(BaseException):
    """Not an Exception, so that no section takes it for one of its own failures and goes on."""


def doing(what: str) -> None:
    global _doing
    _doing = what


def found(what: str) -> None:
    """A figure of a section that may not reach its end."""
    _found.append(what)


def _give_up(*_: object) -> None:
    raise _TimeIsUp


@contextmanager
def watched(console: Console, name: str, limit: float) -> Iterator[None]:
    """The limit is in seconds. It needs the main thread."""
    began, ended = time.monotonic(), Event()

    def print_figures() -> None:
        while _found:
            console.print(f"  {_found.popleft()}", markup=False, style="dim")

    def report() -> None:
        while not ended.wait(REPORT_SECONDS):
            spent = time.monotonic() - began
            print_figures()
            console.print(
                f"  {name}, {spent:.0f} s of at most {limit:g}: {_doing}", markup=False, style="dim"
            )

    doing("starting")
    _found.clear()
    Thread(target=report, daemon=True).start()
    earlier = signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        yield
    except _TimeIsUp:
        print_figures()
        raise LabError(f"it was stopped after {limit:g} s, at: {_doing}. --time-limit allows more") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
        ended.set()
