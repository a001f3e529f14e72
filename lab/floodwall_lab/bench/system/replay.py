"""How fast `floodwall replay` reads a capture through ten rules."""

import json
from contextlib import closing
from itertools import cycle, islice

from scapy.utils import RawPcapWriter

from floodwall_lab.bench.packets.workloads import Match, drop_policy
from floodwall_lab.bench.results import Effort, Section
from floodwall_lab.bench.system import commands
from floodwall_lab.errors import LabError
from floodwall_lab.scratch import Scratch
from floodwall_lab.traffic.floods import frame_pool
from floodwall_lab.traffic.scenario import Stream

# The first half of these streams is dropped, by the last two rules.
STREAMS: list[dict[str, object]] = [
    {"kind": "reflection", "service": "ntp"},
    {"kind": "syn", "dst_port": 23},
    {"kind": "ack", "dst_port": 443},
    {"kind": "udp", "family": "ipv6", "src_port": "32768-60999", "dst_port": 53},
]
MATCHES: list[Match] = [
    {"src": ["192.0.2.0/24", "2001:db8::/32"]},
    {"protocol": "udp", "src_port": [19, 1900, 11211]},
    {"protocol": "udp", "src_port": 53, "length": "1000-65535"},
    {"fragment": "later"},
    {"protocol": "icmp", "icmp_type": 8, "length": "500-65535"},
    {"tcp_flags": {"set": ["syn", "fin"]}},
    {"ttl": "0-3"},
    {"payload": {"offset": 0, "hex": "ffffffff54536f75"}},
    {"protocol": "udp", "src_port": 123, "length": "400-65535"},
    {"protocol": "tcp", "dst_port": 23, "tcp_flags": {"set": ["syn"], "clear": ["ack"]}},
]
ETHERNET = 1
ROW = "`floodwall replay`, with its start"


def run(effort: Effort) -> Section:
    packets = effort.pick(600_000, quick=100_000)
    streams = (Stream.model_validate({"name": "s", "rate": 10_000, "duration": 1, **s}) for s in STREAMS)
    pools = [[pool[position] for position in range(len(pool))] for pool in map(frame_pool, streams)]
    frames = cycle(frame for one_of_each in zip(*pools, strict=True) for frame in one_of_each)
    with closing(Scratch()) as scratch:
        capture, policy = scratch.path / "mixed.pcap", scratch.path / "ten-rules.json"
        policy.write_text(json.dumps(drop_policy(MATCHES)))
        with RawPcapWriter(str(capture), linktype=ETHERNET) as writer:
            writer.write(islice(frames, packets))
        ran = commands.floodwall("replay", policy, capture, "--json")
    counted = json.loads(ran.output)
    if (counted["packets"], counted["dropped"]) != (packets, packets // 2):
        raise LabError(f"replay dropped {counted['dropped']} of {counted['packets']}, not half of {packets}")
    section = Section(f"Replaying {packets:,} packets through ten rules")
    section.add(ROW, "packets a second", packets / ran.seconds, "").add(
        ROW, "memory", ran.peak_megabytes, "MB"
    )
    section.limit(ROW, "packets a second", "at least", 100_000)
    return section
