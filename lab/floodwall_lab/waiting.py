import time
from collections.abc import Callable
from typing import TypeVar

from floodwall_lab.errors import LabError

T = TypeVar("T")


def wait_for(what: str, look: Callable[[], T | None], seconds: float = 120, every: float = 0.1) -> T:
    """The first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise LabError(f"gave up waiting for {what} after {seconds:g} s")
        time.sleep(every)
    return found
