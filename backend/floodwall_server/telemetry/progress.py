"""How one report moves a host's account on. It is pure: the same reports give the same account anywhere."""

from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import msgspec
import numpy as np

from floodwall_policy.language.model import LayerName
from floodwall_policy.wire.report import Report
from floodwall_policy.wire.rule_rows import COMMON_COLUMNS, COUNT, RuleRows

from .rule_counts import RulesMoved
from .series import FIELDS, amounts_between, padded, per_second

# The least delayed report of each such window ties the host's clock to the server's.
ANCHOR_SECONDS = 30
# A longer silence stays a gap in the charts, since its mean would hide its shape.
LONGEST_FILL = 60
# A shorter interval holds too few bursts to give a rate.
SHORTEST_INTERVAL = 0.1
_NOTHING = [0.0] * len(FIELDS)

# A row of counters, which may end early; the layer; and as JSON the counts of a cookie rule.
RuleEntry = tuple[Sequence[int], LayerName | None, str | None]


class ReportGrowth(NamedTuple):
    """What one report adds."""

    seconds: range
    history_rates: list[float]
    live_rates: list[float] | None
    interval: float
    rules_moved: RulesMoved


class Progress(msgspec.Struct, gc=False):
    """All that the next report is compared with."""

    version: int = 1
    boot_id: str | None = None
    sequence: int = 0
    clock: float = 0
    # The server's clock less the host's.
    offset: float = 0
    window_offset: float = 0
    window_end: float = 0
    last_second: int = 0
    # What has been counted since `last_second`, and over how long.
    pending: list[float] = []
    pending_seconds: float = 0
    totals: list[float] = []
    interfaces: dict[str, list[int]] = {}
    # The last report's rules as they came, their rows `interval` before, and the rules that it left out.
    latest: RuleRows = RuleRows()
    before: bytes = b""
    interval: float = 0
    rules: dict[str, RuleEntry] = {}

    def __post_init__(self) -> None:
        self.pending, self.totals = padded(self.pending), padded(self.totals)

    @staticmethod
    def load(stored: bytes | None) -> "Progress":
        return msgspec.json.decode(stored or b"{}", type=Progress)

    def dump(self) -> bytes:
        return msgspec.json.encode(self)

    def entries(self) -> dict[str, RuleEntry]:
        """Every rule's totals, by `policy/name/interface`."""
        return self.rules | self._latest_entries()

    def _latest_entries(self) -> dict[str, RuleEntry]:
        return {
            key: (
                row if any(row[COMMON_COLUMNS:]) else row[:COMMON_COLUMNS],
                layer,
                f'{{"cookies":{cookies.model_dump_json()}}}' if cookies else None,
            )
            for key, (layer, row, cookies) in self.latest.unpacked().items()
        }

    @property
    def rules_moved(self) -> RulesMoved:
        return RulesMoved(self.latest.layout, self.before, self.latest.counts)

    def advance(self, report: Report, measured: float) -> ReportGrowth | None:
        """Count a report that the server dates at `measured`. None for a repeat or a run's first report."""
        same_run = report.boot_id == self.boot_id
        if same_run and report.sequence <= self.sequence:
            return None
        interval, before = max(report.clock - self.clock, 0), self.interfaces
        self.boot_id, self.sequence, self.clock = report.boot_id, report.sequence, report.clock
        self.interfaces, self.interval = report.interfaces, interval if same_run else 0
        self._take_rules(report.counters)
        if report.complete or not same_run:
            self.rules = {}
        if not same_run:
            self._start_run(measured)
            return None
        moved = self.rules_moved
        amounts = amounts_between(before, self.interfaces, moved.observed())
        self.totals = list(map(add, self.totals, amounts))
        is_alone = self.pending is _NOTHING
        self.pending = amounts if is_alone else list(map(add, self.pending, amounts))
        self.pending_seconds += interval
        live = per_second(amounts, interval) if interval >= SHORTEST_INTERVAL else None
        history = _NOTHING
        if seconds := self._claim_seconds(self._date(measured)):
            history = live if live and is_alone else per_second(self.pending, self.pending_seconds)
            self.pending, self.pending_seconds = _NOTHING, 0
        return ReportGrowth(seconds, history, live, interval, moved)

    def _take_rules(self, rules: RuleRows) -> None:
        """Most often the same rules have moved as a second ago, and then no row is looked at."""
        if rules.names == self.latest.names and len(rules.counts) == len(self.latest.counts):
            self.before = self.latest.counts
        else:
            self.rules |= self._latest_entries()
            layout = rules.layout
            width = RulesMoved(layout, b"", rules.counts).width
            rows, zeros = (self.rules.pop(key, ((),))[0] for key in layout.keys), (0,) * width
            self.before = np.array([(*row, *zeros)[:width] for row in rows], COUNT).tobytes()
        self.latest = rules

    def _start_run(self, measured: float) -> None:
        self.offset = self.window_offset = measured - self.clock
        self.window_end = self.clock + ANCHOR_SECONDS
        self.last_second = max(self.last_second, round(measured))
        self.pending, self.pending_seconds = _NOTHING, 0

    def _date(self, measured: float) -> float:
        """When the report was measured, without the delay that the link or a busy server added."""
        seen = measured - self.clock
        self.offset, self.window_offset = min(self.offset, seen), min(self.window_offset, seen)
        if self.clock >= self.window_end:
            self.offset, self.window_offset = self.window_offset, seen
            self.window_end = self.clock + ANCHOR_SECONDS
        return self.clock + self.offset

    def _claim_seconds(self, time: float) -> range:
        """The seconds that the pending amounts fill. No second is filled twice."""
        following = self.last_second + 1
        # Reports that fall near the half second would otherwise skip and share seconds by turns.
        second = following if abs(time - following) < 0.8 else round(time)
        if second < following or self.pending_seconds < SHORTEST_INTERVAL:
            return range(0)
        span = round(self.pending_seconds)
        reach = span + 1 if span <= LONGEST_FILL else 1
        self.last_second = second
        return range(max(following, second - reach + 1), second + 1)
