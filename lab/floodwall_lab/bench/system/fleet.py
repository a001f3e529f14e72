"""One server under 100 to 5,000 simulated agents, with a browser's event stream open throughout."""

import json
import re
import statistics
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from threading import Event, Thread
from typing import Literal

from floodwall_lab.bench.progress import doing, found
from floodwall_lab.bench.results import Effort, Section
from floodwall_lab.bench.system import usage
from floodwall_lab.bench.system.history import DAY, fill_a_day
from floodwall_lab.bench.tables import quantity
from floodwall_lab.errors import LabError
from floodwall_lab.stack import LabServer, Stack
from floodwall_lab.stack.simulated import ACTIVE_RULES, LABELS, SimulatedFleet, simulated_policy
from floodwall_lab.waiting import wait_for

SAVE = "a save, until every host's acknowledgement: worst"
REPORT = "a report, until the browser has it: worst"
LOST = "host-seconds missing from the history"
MEMORY, GROWTH = "server memory", "server memory, growth under steady load"
HISTORY, LABEL_HISTORY = "a day's history, the fleet", "a day's history, by a label on every host"
COST = "processor time a host, server and database"
STOLEN = "processor time that a hypervisor took meanwhile"
SETTLING_SECONDS = 4
MARKED_AT_ONCE = 15
_TWO_WORKERS = ["--workers", "2"]
BACK = "every link dropped at once, until all are back"
EACH_MEMORY = "server memory for each host, beyond an empty server's"
ONE_WORKER, TWO_WORKERS = "the server's process, of one core", "the busier of two workers, of one core"
PAGES = {
    "the hosts page": ("/hosts?limit=50", "/fleet"),
    "a search of the hosts": ("/hosts?limit=50&words=sim-00",),
    "a policy's status": ("/policies/simulated/status?rules=false&limit=25",),
}
# By the fleet's size, the seconds that a save may take.
SAVE_TARGETS = {100: 0.6, 300: 0.6, 1000: 0.6, 3000: 1.5, 5000: 2.5}
# A larger fleet gets two workers.
MOST_FOR_ONE_PROCESS = 3000


@contextmanager
def _browser(server: LabServer) -> Iterator[dict[str, float]]:
    """When each rule's name first appeared in the event stream."""
    first_seen: dict[str, float] = {}
    closed = Event()

    def watch() -> None:
        with server.http.stream("GET", "/live") as events:
            for line in events.iter_lines():
                if closed.is_set():
                    return
                for rule in json.loads(line[5:])["rules"] if line.startswith("data:") else ():
                    first_seen.setdefault(rule["name"], time.monotonic())

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield first_seen
    finally:
        closed.set()
        watcher.join(5)


def _report_delays(fleet: SimulatedFleet, first_seen: dict[str, float]) -> list[float]:
    marked = [agent for agent in fleet.agents if agent.marked_at is None][-MARKED_AT_ONCE:]
    for agent in marked:
        agent.marked = True
    wait_for("reports to reach the event stream", lambda: all(agent.name in first_seen for agent in marked))
    for agent in marked:
        agent.marked = False
    return [first_seen[agent.name] - (agent.marked_at or 0) for agent in marked]


def _save_delay(server: LabServer, edition: int, hosts: int) -> float:
    time.sleep(0.7)
    began = time.monotonic()
    server.save_policy(simulated_policy(edition))
    server.wait_until_applied("simulated", hosts)
    return time.monotonic() - began


def _reconnection_delay(server: LabServer, fleet: SimulatedFleet) -> float:
    before, began = [agent.connections for agent in fleet.agents], time.monotonic()
    fleet.drop_every_link()
    wait_for(
        "the agents to reconnect",
        lambda: all(agent.connections > count for agent, count in zip(fleet.agents, before, strict=True)),
    )
    server.wait_until_applied("simulated", len(fleet.agents))
    return time.monotonic() - began


def _hosts_reporting(server: LabServer, since: float, until: float, **filters: str) -> list[int]:
    span = {
        name: datetime.fromtimestamp(at, UTC).isoformat() for name, at in (("from", since), ("to", until))
    }
    return [
        point["hosts_reporting"] for point in server.call("GET", "/history", params=span | filters)["items"]
    ]


def _missing_seconds(server: LabServer, hosts: int, since: float) -> int:
    """Once the agents' buffers have had time to drain."""
    until, missing = time.time(), 0
    for _ in range(10):
        time.sleep(3)
        if not (missing := sum(abs(hosts - each) for each in _hosts_reporting(server, since, until))):
            break
    return missing


def _history_delay(server: LabServer, hosts: int, **filters: str) -> float:
    times = []
    for _ in range(3):
        began = time.monotonic()
        points = _hosts_reporting(server, time.time() - DAY, time.time(), **filters)
        times.append(time.monotonic() - began)
        if statistics.median(points) != hosts:
            raise LabError(f"a day's history shows {statistics.median(points):g} hosts, not {hosts}")
    return statistics.median(times)


def _page_delay(server: LabServer, paths: Iterable[str]) -> float:
    began = time.monotonic()
    for path in paths:
        server.call("GET", path)
    return time.monotonic() - began


def _busier_of_two_workers(hosts: int, seconds: float) -> float:
    doing(f"{hosts:,} hosts on two workers")
    with Stack({}, server_options=_TWO_WORKERS) as stack, _browser(stack.server):
        stack.simulated.grow_to(hosts)
        time.sleep(2 * SETTLING_SECONDS)
        workers = usage.children_like(stack.server.daemon.pid)
        return max(usage.core_shares(workers, seconds))


def _measure(section: Section, hosts: int, effort: Effort) -> None:
    def add(row: str, value: float, unit: str) -> None:
        section.add(row, f"{hosts:,} hosts", value, unit)
        found(f"{hosts:,} hosts, {row}: {quantity(value, unit)}")

    doing(f"enrolling {hosts:,} hosts")
    options = _TWO_WORKERS if hosts > MOST_FOR_ONE_PROCESS else []
    with Stack({}, server_options=options) as stack, _browser(stack.server) as first_seen:
        server, fleet, pid = stack.server, stack.simulated, stack.server.daemon.pid
        processes = [pid, *usage.children_like(pid)]

        def megabytes(measure: Literal["VmRSS", "VmHWM"] = "VmRSS") -> float:
            return sum(usage.megabytes(process, measure) for process in processes)

        empty = megabytes()
        fleet.grow_to(hosts)
        time.sleep(SETTLING_SECONDS)
        since, stolen = time.time(), usage.stolen_seconds()
        saves = [_save_delay(server, edition, hosts) for edition in range(1, effort.pick(6, quick=3))]
        add(SAVE.replace("worst", "median"), statistics.median(saves), "s")
        add(SAVE, max(saves), "s")
        reports = _report_delays(fleet, first_seen) + _report_delays(fleet, first_seen)
        add(REPORT.replace("worst", "median"), statistics.median(reports), "s")
        add(REPORT, max(reports), "s")
        add(STOLEN, (usage.stolen_seconds() - stolen) / (time.time() - since) * 100, "%")
        memory = megabytes()
        doing("calm hosts")
        own = usage.own_cpu_seconds(pid)
        (share,) = usage.core_shares([pid], steady := effort.pick(20, quick=6))
        if not options:
            add(ONE_WORKER, (usage.own_cpu_seconds(pid) - own) / steady * 100, "%")
        add(EACH_MEMORY, (megabytes() - empty) * 1000 / hosts, "kB")
        add(GROWTH, megabytes() - memory, "MB")
        add("server and database, of one core", share, "%")
        add(COST, share * 10 / hosts, "ms/s")
        for page, paths in PAGES.items():
            add(page, statistics.median(_page_delay(server, paths) for _ in range(3)), "s")
        doing("dropping every link")
        add(BACK, _reconnection_delay(server, fleet), "s")
        add(LOST, _missing_seconds(server, hosts, since), "")
        add("reports merged into the next", sum(agent.merged for agent in fleet.agents), "")
        add(MEMORY, megabytes("VmHWM"), "MB")
        database = set(usage.descendants(pid)).difference(processes)
        add("database memory", sum(usage.megabytes(child, "Pss") for child in database), "MB")
        doing("a tenth of the hosts under attack")
        for agent in fleet.agents[: hosts // 10]:
            agent.attacked_from = agent.sequence
        time.sleep(SETTLING_SECONDS)
        add(
            "a tenth attacked: server and database, of one core", usage.core_shares([pid], steady / 2)[0], "%"
        )
        add(
            "a tenth attacked: a report, until the browser has it: worst",
            max(_report_delays(fleet, first_seen)),
            "s",
        )
        add(
            "a tenth attacked: a save, until every host's acknowledgement", _save_delay(server, 0, hosts), "s"
        )
        for agent in fleet.agents:
            agent.attacked_from = None
        if hosts > 1000:
            return
        disk = fill_a_day(server)
        add(HISTORY, _history_delay(server, hosts), "s")
        add(LABEL_HISTORY, _history_delay(server, hosts, label=f"role={LABELS['role']}"), "s")
        add("disk a host, each day", disk.each_day, "MB")
        add("disk a host, at the default retention", disk.at_full_retention, "MB")


def run(effort: Effort) -> Section:
    section = Section(f"A fleet, each host reporting {ACTIVE_RULES} active rules every second")
    carried: list[int] = []
    for hosts in effort.pick((100, 1000, 3000, 5000), quick=(100, 300)):
        if re.search(effort.only, column := f"{hosts:,} hosts"):
            try:
                _measure(section, hosts, effort)
            except LabError as error:
                section.notes.append(f"MISSED: the server did not carry {column}: {error}.")
                break
            carried.append(hosts)
            section.limit(SAVE.replace("worst", "median"), column, "at most", SAVE_TARGETS[hosts])
    if not carried:
        raise LabError(" ".join(section.notes) or "--only matches no size of fleet")
    large = f"{carried[-1]:,} hosts"
    for row, limit in ((COST, 0.2), (REPORT, 1.5), (BACK, 30), (LOST, 0), (EACH_MEMORY, 100)):
        section.limit(row, large, "at most", limit)
    if shared := max((hosts for hosts in carried if hosts <= MOST_FOR_ONE_PROCESS), default=0):
        column = f"{shared:,} hosts"
        section.add(TWO_WORKERS, column, _busier_of_two_workers(shared, effort.pick(20, quick=6)), "%")
        two, one = (TWO_WORKERS, column), (ONE_WORKER, column)
        section.compare("the busier of two workers, over one", two, one, "at most", 0.6)
    section.notes += [
        "The simulated agents share the machine with the server. They wait one second before they reconnect.",
        f"A fleet of over {MOST_FOR_ONE_PROCESS:,} hosts has two workers.",
        "Server memory is its peak. The day's history is one stored second, copied back over the day.",
    ]
    return section
