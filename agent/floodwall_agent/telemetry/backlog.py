"""Reports that the server has not stored yet. When they outgrow their bound they get coarser, not shorter."""

from collections import deque
from dataclasses import dataclass
from functools import reduce

from msgspec.structs import replace

from floodwall_policy.language.model import LayerName
from floodwall_policy.wire.counters import ROW_WIDTH
from floodwall_policy.wire.report import MOST_MERGED, MOST_UNSTORED, UNMERGED_AT_FIRST, Report
from floodwall_policy.wire.rule_rows import RuleRow, RuleRows

from ..reconcile.ledger import Row, rule_counts

# By interface and rule key.
RuleTotals = dict[tuple[str, str], tuple[LayerName | None, Row]]

MOST_REPORTS = 900
MOST_RULE_TOTALS = 40_000
LINGERING_REPORTS, MOST_LINGERING = 60, 64


@dataclass(slots=True)
class Measurement:
    """A report without its rules, and the totals of the rules that moved since the one before."""

    report: Report
    moved: RuleTotals

    def followed_by(self, later: "Measurement") -> "Measurement":
        """Counters are cumulative, so a report can stand for the one before it too."""
        return Measurement(later.report, self.moved | later.moved)


class Backlog:
    """It is not safe for two threads at once."""

    def __init__(self) -> None:
        self._sent: deque[Measurement] = deque()
        self._unsent: deque[Measurement] = deque()
        # Every rule's totals as of the last stored report, from which a complete one can be made.
        self._stored: RuleTotals = {}
        self._stored_run = ""
        # The run whose totals this connection has been given in full.
        self._introduced = ""
        self._unmerged = UNMERGED_AT_FIRST

    def __len__(self) -> int:
        return len(self._sent) + len(self._unsent)

    def add(self, measurement: Measurement) -> None:
        self._unsent.append(measurement)
        totals = sum(len(found.moved) for queue in (self._sent, self._unsent) for found in queue)
        if len(self) > MOST_REPORTS or totals > MOST_RULE_TOTALS:
            self._sent, self._unsent = _halved(self._sent), _halved(self._unsent)

    def rewind(self) -> None:
        """A new connection gets all that was not stored, starting with a complete report."""
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()
        self._introduced = ""
        self._unmerged = len(self._unsent) + UNMERGED_AT_FIRST

    def take(self) -> tuple[Measurement, bool] | None:
        """The next to send, and whether it is complete.

        A server that is behind gets fewer reports, so that its queue stays short and a status gets through.
        """
        is_behind = not self._unmerged and len(self._sent) >= MOST_UNSTORED
        if not self._unsent or (is_behind and len(self._unsent) < MOST_MERGED):
            return None
        taken = [self._unsent.popleft()]
        run = taken[0].report.boot_id
        if self._unmerged:
            self._unmerged -= 1
        else:
            while self._unsent and len(taken) < MOST_MERGED and self._unsent[0].report.boot_id == run:
                taken.append(self._unsent.popleft())
        self._sent.extend(taken)
        measurement = reduce(Measurement.followed_by, taken)
        if run == self._introduced:
            return measurement, False
        self._introduced = run
        earlier = self._stored if run == self._stored_run else {}
        return Measurement(measurement.report, earlier | measurement.moved), True

    def stored(self, run: str, sequence: int) -> None:
        covered = (
            position + 1
            for position, found in enumerate(self._sent)
            if found.report.boot_id == run and found.report.sequence <= sequence
        )
        for _ in range(max(covered, default=0)):
            measurement = self._sent.popleft()
            if measurement.report.boot_id != self._stored_run:
                self._stored, self._stored_run = {}, measurement.report.boot_id
            self._stored.update(measurement.moved)


class SteadyRules:
    """Keeps a rule in the reports for a while after it has moved.

    The server counts a report for a fraction of the time when it names the same rules as the one before.
    """

    def __init__(self) -> None:
        self._totals: RuleTotals = {}
        self._moved_in: dict[tuple[str, str], int] = {}

    def padded(self, measurement: Measurement, complete: bool) -> Measurement:
        moved, sequence = measurement.moved, measurement.report.sequence
        lingering = {
            key: last
            for key, last in self._moved_in.items()
            if key not in moved and sequence - last < LINGERING_REPORTS
        }
        if complete or len(lingering) > MOST_LINGERING:
            lingering = {}
        self._moved_in = lingering | dict.fromkeys(moved, sequence)
        self._totals = {key: moved.get(key) or self._totals[key] for key in sorted(self._moved_in)}
        return Measurement(measurement.report, self._totals)


def _halved(queue: deque[Measurement]) -> deque[Measurement]:
    """The first is kept, since it is a baseline."""
    kept: deque[Measurement] = deque()
    absorbs = False
    for position, found in enumerate(queue):
        if absorbs and kept[-1].report.boot_id == found.report.boot_id:
            kept[-1], absorbs = kept[-1].followed_by(found), False
        else:
            kept.append(found)
            absorbs = position > 0
    return kept


def as_sent(measurement: Measurement, complete: bool, now: float, *, with_tops: bool = True) -> Report:
    report = measurement.report
    rules = {
        f"{key}/{interface}": RuleRow(
            layer, row[:ROW_WIDTH], rule_counts(row).cookies if row[ROW_WIDTH:] else None
        )
        for (interface, key), (layer, row) in measurement.moved.items()
    }
    age, tops = max(now - report.clock, 0), report.tops if with_tops else {}
    return replace(report, counters=RuleRows.of(rules), complete=complete, age=age, tops=tops)
