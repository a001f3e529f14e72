"""Things that happened on the host, for the log, `status` and the server."""

import logging
import uuid
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from floodwall_policy.wire.status import HostEvent

log = logging.getLogger("floodwall_agent")

_KEPT = 50
_KEPT_FOR = timedelta(hours=24)
_LONGEST_MESSAGE = 1000
# The kernel's refusals are tried again and again, and one mention says it all.
_SAID_ONCE = ("refused", "failed", "cookies")


class EventLog:
    def __init__(self, earlier: Iterable[HostEvent] = ()) -> None:
        self._events = deque(earlier, _KEPT)

    def tell(self, kind: str, message: str) -> None:
        message = message[:_LONGEST_MESSAGE]
        if kind in _SAID_ONCE and any(event.message == message for event in list(self._events)[-4:]):
            return
        log.info("%s", message)
        self._events.append(
            HostEvent(id=uuid.uuid4().hex, time=datetime.now(UTC), kind=kind, message=message)
        )

    def recent(self) -> list[HostEvent]:
        oldest = datetime.now(UTC) - _KEPT_FOR
        return [event for event in self._events if event.time >= oldest]
