"""What waits to be sent. Only the latest of a status and of each attack matters, and it goes first."""

import threading
import time
from collections import deque
from collections.abc import Iterable

from floodwall_policy.wire.attack import AttackReport
from floodwall_policy.wire.bans import BanReply
from floodwall_policy.wire.first_release import message_for_old_server, report_for_old_server
from floodwall_policy.wire.report import Samples, pack_report
from floodwall_policy.wire.status import Status

from ..telemetry.backlog import Backlog, Measurement, SteadyRules, as_sent

_WAITING_REPLIES = 32


class Outbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._status: Status | None = None
        self._status_due = False
        self._replies: deque[Samples | BanReply] = deque(maxlen=_WAITING_REPLIES)
        self._backlog, self._steady = Backlog(), SteadyRules()
        self._attacks: dict[str, AttackReport] = {}
        # The sequence of each attack's last report on this connection.
        self._attacks_sent: dict[str, int] = {}
        self._is_current = True
        self._tops_until = 0.0

    def put_status(self, status: Status, *, even_if_same: bool = False) -> None:
        with self._changed:
            before, self._status = self._status, status
            if even_if_same or status != before:
                self._status_due = True
                self._changed.notify()

    def put_report(self, measurement: Measurement) -> None:
        with self._changed:
            self._backlog.add(measurement)
            self._changed.notify()

    def put_attacks(self, reports: Iterable[AttackReport]) -> None:
        with self._changed:
            self._attacks = {report.attack.id: report for report in reports}
            self._attacks_sent = {key: at for key, at in self._attacks_sent.items() if key in self._attacks}
            self._changed.notify()

    def put_reply(self, reply: Samples | BanReply) -> None:
        with self._changed:
            self._replies.append(reply)
            self._changed.notify()

    def stored(self, run: str, sequence: int) -> None:
        with self._changed:
            self._backlog.stored(run, sequence)
            self._changed.notify()

    def want_tops(self, seconds: float) -> None:
        self._tops_until = time.monotonic() + seconds

    def rewind(self, *, is_current: bool = True) -> None:
        """Start over, for a new connection. A server of 0.1.0 takes no attacks, and never asks for tops."""
        with self._changed:
            self._attacks_sent, self._is_current = {}, is_current
            self._status_due = self._status is not None
            self._replies.clear()
            self._backlog.rewind()

    def take(self, timeout: float) -> str | bytes | None:
        with self._changed:
            found = self._changed.wait_for(self._next, timeout)
        if isinstance(found, tuple):
            (measurement, complete), now = found, time.monotonic()
            wanted = now < self._tops_until or bool(self._attacks) or not self._is_current
            report = as_sent(self._steady.padded(measurement, complete), complete, now, with_tops=wanted)
            return pack_report(report) if self._is_current else report_for_old_server(report)
        if isinstance(found, AttackReport):
            found.sent_at = time.time()
        text = found.model_dump_json() if found else None
        return text if self._is_current or not text else message_for_old_server(text)

    def _next(self) -> Status | Samples | BanReply | AttackReport | tuple[Measurement, bool] | None:
        if self._status_due:
            self._status_due = False
            return self._status
        if self._replies:
            return self._replies.popleft()
        # An incident copies its chart when it ends, so an attack that is over follows its time's reports.
        return self._attack(ended=False) or self._backlog.take() or self._attack(ended=True)

    def _attack(self, *, ended: bool) -> AttackReport | None:
        for key, report in self._attacks.items() if self._is_current else ():
            if (report.attack.ended_at is not None) == ended and self._attacks_sent.get(
                key
            ) != report.sequence:
                self._attacks_sent[key] = report.sequence
                return report
        return None
