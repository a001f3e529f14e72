"""The latest second of a host, as it is stored for the live view and for detection."""

from dataclasses import dataclass
from typing import Self

import orjson

from floodwall_policy.wire.report import Report, TopEntry

from .series import FIELDS

# A host whose latest rates are older is stale. With the live view's one-second beat, that shows within 5 s.
STALE_SECONDS = 3.5
_DESTINATIONS = 5


@dataclass(slots=True)
class Reading:
    rates: list[float]
    health: dict[str, float]
    vectors: list[TopEntry]
    destinations: list[TopEntry]
    top_source_pps: int
    # The interface that is nearest to its link speed: bits a second received, then that speed.
    link: tuple[float, int] | None
    # Packets a second by vector, one report earlier.
    earlier_vectors: dict[str, int]
    earlier_stopped_pps: float

    @classmethod
    def load(cls, stored: bytes) -> Self:
        return cls(**orjson.loads(stored))

    def dump(self) -> bytes:
        return orjson.dumps(self)

    @classmethod
    def of(
        cls, report: Report, rates: list[float], link: tuple[float, int] | None, earlier: Self | None
    ) -> Self:
        return cls(
            rates=rates,
            health={name: value for name, value in vars(report.health).items() if value is not None},
            vectors=report.vectors,
            destinations=report.tops.get("destination", [])[:_DESTINATIONS],
            top_source_pps=max(map(packets_of, report.tops.get("source", ())), default=0),
            link=link,
            earlier_vectors={entry[0]: packets_of(entry) for entry in earlier.vectors} if earlier else {},
            earlier_stopped_pps=earlier.stopped_pps if earlier else 0,
        )

    @property
    def stopped_pps(self) -> float:
        return self.rate("dropped_pps") + self.rate("answered_pps")

    def rate(self, name: str) -> float:
        return self.rates[FIELDS.index(name)]


def packets_of(entry: TopEntry) -> int:
    return entry[1] + entry[3]


def bits_of(entry: TopEntry) -> int:
    return 8 * (entry[2] + entry[4])
