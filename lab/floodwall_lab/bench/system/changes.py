"""How soon an edit is in force on a real host, and what the agent uses while it reports."""

import statistics
import time
from collections.abc import Callable
from itertools import count

from floodwall_lab.bench.packets.workloads import drop_policy, typical_policy
from floodwall_lab.bench.results import Effort, Section
from floodwall_lab.bench.system import commands, usage
from floodwall_lab.bench.system.blocklists import blocklist, drop_listed, upload
from floodwall_lab.bench.system.probes import seconds_until_dropped
from floodwall_lab.errors import LabError
from floodwall_lab.stack import Member, Stack
from floodwall_lab.traffic.scenario import Stream

RULES = 1000
FLOOD_PPS = 20_000
FIRST_PORT = 20_000
SETTLING_SECONDS = 3


class _Timings:
    def __init__(self, section: Section, stack: Stack, repeats: int) -> None:
        self._section, self._stack, self._repeats = section, stack, repeats
        self._sources = (f"198.19.200.{2 * number}" for number in count(1))

    def record(self, row: str, limit: float, seconds_for: Callable[[str], float]) -> None:
        times = []
        for _ in range(self._repeats):
            # Uneven, so that the changes meet every phase of the agent's second.
            time.sleep(0.37)
            times.append(seconds_for(next(self._sources)) * 1000)
        self._section.add(row, "median", statistics.median(times), "ms").add(row, "worst", max(times), "ms")
        self._section.limit(row, "median", "at most", limit)

    def until_dropped(self, row: str, limit: float, block: Callable[[str], object]) -> None:
        hosts = [member.host for member in self._stack.select()]
        self.record(row, limit, lambda source: seconds_until_dropped(hosts, source, lambda: block(source)))


def _time_changes(section: Section, stack: Stack, effort: Effort) -> None:
    server, timings = stack.server, _Timings(section, stack, effort.pick(9, quick=3))

    def save_and_wait(source: str) -> float:
        began = time.monotonic()
        server.save_policy(drop_policy([{"src": source}]))
        server.wait_until_applied("bench", 1)
        return time.monotonic() - began

    timings.record("a save, until the host's acknowledgement", 250, save_and_wait)
    timings.until_dropped(
        "`floodwall block`, from its start",
        500,
        lambda source: commands.floodwall("block", source, "--server", server.url, "--token", server.token),
    )

    def add_to_list(source: str) -> None:
        server.call("POST", "/lists/million/entries", {"add": [source]})

    def edit_rule(source: str) -> None:
        rule = {"name": "rule-500", "match": {"src": source}, "action": "drop"}
        server.call("PUT", "/policies/bench/rules/rule-500", rule, headers={"If-Match": "*"})

    server.save_policy(typical_policy(RULES))
    drop_listed(server, "million", {"list": "million"})
    text = blocklist(1_000_000, "198.19.201.1")
    seconds_until_dropped(
        [stack.members["xdp"].host], "198.19.201.1", lambda: upload(server, "million", text)
    )
    timings.until_dropped("one of 1,000 rules edited, beside a million addresses", 200, edit_rule)
    timings.until_dropped("one address added to that list", 200, add_to_list)


def _watch_agents(section: Section, stack: Stack, agents: dict[str, Member], effort: Effort) -> None:
    matches = [{"protocol": "udp", "dst_port": FIRST_PORT + number} for number in range(RULES)]
    stack.server.save_policy(drop_policy(matches))
    stack.server.wait_until_applied("bench", len(agents))
    floods = {"one rule counts": FIRST_PORT, "all count": f"{FIRST_PORT}-{FIRST_PORT + RULES - 1}"}
    for load, ports in floods.items():
        stream = {"name": "flood", "kind": "udp", "rate": FLOOD_PPS, "duration": 120, "dst_port": ports}
        for member in agents.values():
            member.traffic.start([Stream.model_validate(stream)])
        time.sleep(SETTLING_SECONDS)
        shares = usage.core_shares([member.agent.pid for member in agents.values()], effort.pick(10, quick=4))
        for (title, member), share in zip(agents.items(), shares, strict=True):
            if member.traffic.counts()["flood"].reached:
                raise LabError(f"the flood reached the socket on {member.name}")
            row = f"{title}; {load}"
            section.add(row, "of a core", share, "%").add(
                row, "memory", usage.megabytes(member.agent.pid), "MB"
            )
            section.limit(row, "of a core", "at most", 3)
            section.limit(row, "memory", "at most", 150)


def run(effort: Effort) -> Section:
    section = Section("Changes on a real host, and the agent's own cost")
    with Stack({}) as stack:
        agents = {"agent in XDP, 1,000 rules and that list": stack.add("xdp", "xdp", {"list": "million"})}
        stack.wait_until_connected()
        _time_changes(section, stack, effort)
        agents["agent in nftables, 1,000 rules"] = stack.add("nftables", "nftables")
        stack.wait_until_connected()
        _watch_agents(section, stack, agents, effort)
    section.notes.append(
        "A change is timed from the start of its request until the host's socket gets no more."
    )
    section.notes.append(
        f"The agents are measured under a flood of {FLOOD_PPS:,} packets a second, with sampling."
    )
    return section
