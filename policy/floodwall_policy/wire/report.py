"""What an agent measures: one report a second, and packet samples when asked."""

from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta
from pydantic import Base64Bytes, Field

from ..language.condition import State
from ..language.model import LayerName
from .base import Message, WireModel
from .rule_rows import RuleRows

# A sample keeps this much of a frame: its headers, and the start of its payload.
SAMPLE_BYTES = 128
MOST_SAMPLES = 2000
TOP_ENTRIES = 10
# A server may let fewer reports than this gather before it stores them. With more, it is behind.
MOST_UNSTORED = 8
# An agent then sends one report for this many seconds. The host stays fresh.
MOST_MERGED = 3
# What a connection may send unmerged beyond its backlog, since a server is slow while a fleet reconnects.
UNMERGED_AT_FIRST = 20

# Each limit is given twice: msgspec reads the reports, and Pydantic the other messages.
Word = Annotated[str, Field(pattern=r"^[ -~]{0,64}$"), Meta(pattern=r"^[ -~]{0,64}\Z")]
Seconds = Annotated[float, Field(ge=0, le=1e10), Meta(ge=0, le=1e10)]
# The bound fits 64 bits, which makes checking it much cheaper.
Total = Annotated[int, Field(ge=0, le=2**63 - 1), Meta(ge=0, le=2**63 - 1)]
# Cumulative packets, then IP bytes.
Pair = tuple[Total, Total]
Dimension = Literal[
    "source",
    "source_network",
    "destination",
    "src_port",
    "dst_port",
    "protocol",
    "tcp_flags",
    "length",
    "ttl",
]
# A value, then estimates a second: passed packets, passed bytes, stopped packets, stopped bytes.
TopEntry = tuple[Word, Total, Total, Total, Total]
TopList = Annotated[list[TopEntry], Field(max_length=TOP_ENTRIES), Meta(max_length=TOP_ENTRIES)]
# An interface's row has a Pair for each of these. New ones go last.
INTERFACE_PAIRS = ("received", "dropped", "answered", "xdp", "tc", "nft_ingress", "raw", "conntrack")
_DIMENSIONS = frozenset(get_args(Dimension))


class InterfaceCounters(WireModel):
    """What passed is `received` less `dropped` and `answered`. `dropped` includes `malformed`."""

    name: str
    received: Pair
    dropped: Pair = (0, 0)
    answered: Pair = (0, 0)
    malformed: Pair = (0, 0)
    failsafe: Pair = (0, 0)
    dropped_by_layer: dict[LayerName, Pair] = {}

    def row(self) -> list[int]:
        pairs = vars(self) | self.dropped_by_layer
        return [count for name in INTERFACE_PAIRS for count in pairs.get(name, (0, 0))]


Gauge = float | None


class Health(WireModel):
    """Shares run from 0 to 1. The capacity is a count, and the others are rates a second."""

    softirq_share: Annotated[Gauge, "softirq_ratio", "Share of the busiest core that softirqs take."] = None
    conntrack_share: Annotated[Gauge, "conntrack_ratio", "How full the conntrack table is."] = None
    nic_drops: Annotated[Gauge, "nic_drops_per_second", "Packets that the NIC drops."] = None
    listen_overflows: Annotated[Gauge, "listen_overflows_per_second", "Lost to a full accept queue."] = None
    udp_buffer_drops: Annotated[Gauge, "udp_buffer_drops_per_second", "Lost to a full receive buffer."] = None
    conversations_share: Annotated[Gauge, "conversations_ratio", "How full the memory for `state` is."] = None
    # How many conversations that memory holds. Both are None on a host that has no such memory.
    conversations_capacity: Total | None = None
    # What the protected interfaces transmit.
    sent_bps: Gauge = None


# The signs of trouble, each with its metric, `floodwall_host_METRIC`, and its meaning.
HEALTH_GAUGES = {name: field.metadata for name, field in Health.model_fields.items() if field.metadata}


class Report(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """The one message in a binary frame, as MessagePack: a fleet sends thousands each second.

    Counters are cumulative, and never fall while `boot_id` stays the same.

    `boot_id` names one run of the agent. A run's first report is only a starting point for rates.
    `counters` has at least the rules that moved since the previous report; `complete` marks a report that has
    every rule with a count, as the first on each connection does. A rule never reported starts from zero.
    """

    boot_id: Word
    sequence: Total
    # Seconds on the host's monotonic clock: when it was measured, and how long it then waited to be sent.
    # The server dates a report by its own clock less `age`, so a wrong host clock bends no chart.
    clock: Seconds
    age: Seconds = 0
    interfaces: dict[str, list[Total]]
    counters: RuleRows = RuleRows()
    complete: bool = False
    # Only while the server wants them, or the host is under attack.
    tops: dict[str, TopList] = {}
    # Estimates by kind of traffic, as `floodwall_policy.detection.vectors` names them.
    vectors: TopList = []
    # The fields of a Health that are known.
    health: dict[str, Annotated[float, Meta(ge=-1e18, le=1e18)]] = {}

    def __post_init__(self) -> None:
        if self.tops:
            self.tops = {name: entries for name, entries in self.tops.items() if name in _DIMENSIONS}


pack_report = msgspec.msgpack.Encoder().encode
# It raises msgspec.DecodeError.
read_report = msgspec.msgpack.Decoder(Report).decode


class Sample(WireModel):
    """The start of an Ethernet frame, which stands for `weight` packets."""

    frame: Base64Bytes
    wire_length: Total
    weight: Annotated[float, Field(gt=0, le=1e15)]
    verdict: Literal["passed", "dropped", "answered"]
    age: Seconds
    # None where the layer that took it does not follow conversations.
    state: State | None = None


class Samples(Message):
    type: Literal["samples"] = "samples"
    request_id: Word
    recent: list[Sample]
    baseline: list[Sample] = []

    def bounded(self) -> "Samples":
        """Without what an agent should never have sent."""

        def cut(samples: list[Sample]) -> list[Sample]:
            return [s.model_copy(update={"frame": s.frame[:SAMPLE_BYTES]}) for s in samples[:MOST_SAMPLES]]

        return self.model_copy(update={"recent": cut(self.recent), "baseline": cut(self.baseline)})
