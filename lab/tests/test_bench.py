import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from xml.etree import ElementTree

import pytest
from rich.console import Console
from typer.testing import CliRunner

from floodwall_lab.bench import progress
from floodwall_lab.bench.packets import baselines, unfriendly, workloads
from floodwall_lab.bench.packets.costs import Cell, Filter, measure
from floodwall_lab.bench.results import Effort, Section
from floodwall_lab.bench.system.probes import PROBE_PORT, seconds_until_dropped
from floodwall_lab.cli import app
from floodwall_lab.errors import LabError
from floodwall_lab.net import LabHost
from floodwall_policy.language.documents import validate_policy
from floodwall_policy.language.packet import parse_ethernet
from floodwall_policy.planning.walk import build_walk
from floodwall_policy.verdicts.matcher import matches


@pytest.mark.parametrize(
    ("flood", "document"),
    [
        *(
            pytest.param(
                partial(workloads.flood, family), workloads.everyday_policy(family), id=f"IPv{family}"
            )
            for family in (4, 6)
        ),
        *(
            pytest.param(partial(unfriendly.flood_for, name), unfriendly.policy(name, 100), id=name)
            for name in unfriendly.POLICIES
        ),
    ],
)
def test_the_flood_matches_only_the_last_rule(flood, document):
    rules = build_walk([validate_policy(document)], datetime.now(UTC))
    for frame in map(flood().__getitem__, range(20)):
        packet = parse_ethernet(frame, len(frame))
        assert [rule for rule in rules if matches(rule, packet, unfriendly.LISTS)] == [rules[-1]]


def test_a_target_needs_both_of_its_figures():
    section = Section("costs").add("ours", "1 rule", 150, "ns").add("floor", "1 rule", 100, "ns")
    section.compare("tight", ("ours", "1 rule"), ("floor", "1 rule"), "at most", 1.4)
    section.compare("absent", ("ours", "1 rule"), ("peer", "1 rule"), "at most", 1)
    section.limit("ours", "1 rule", "at least", 150)
    assert [(t.case, t.measured, t.met) for t in section.targets] == [
        ("tight", 1.5, False),
        ("ours, 1 rule", 150, True),
    ]


def test_a_section_says_what_it_is_doing_and_is_stopped_at_its_limit(monkeypatch):
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0.05)
    console = Console(record=True)

    def section():
        progress.doing("enrolling")
        progress.found("100 hosts, a save: 0.2 s")
        with suppress(Exception):
            time.sleep(30)

    with (
        pytest.raises(LabError, match="stopped after 1 s, at: enrolling"),
        progress.watched(console, "fleet", 1),
    ):
        section()
    printed = console.export_text()
    assert "s of at most 1: enrolling" in printed
    assert printed.count("100 hosts, a save: 0.2 s") == 1


@pytest.mark.kernel
def test_bench_writes_a_table_json_and_a_chart(tmp_path):
    arguments = ["bench", "ladder", "--quick", "--only", "XDP.*IPv6", "--output", str(tmp_path)]
    result = CliRunner().invoke(app, arguments)
    assert result.exception is None
    figures = json.loads((tmp_path / "bench.json").read_text())["sections"]["ladder"]["figures"]
    assert [figure["row"] for figure in figures if figure["value"] > 0] == ["Floodwall, XDP", baselines.FLOOR]
    assert baselines.FLOOR in result.stdout
    assert "Floodwall, XDP, IPv6" in ElementTree.parse(tmp_path / "bench.svg").getroot().itertext()


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("install", "message"),
    [
        (baselines.fixed_xdp("xdp_pass"), "packets reached the socket, not 0"),
        (lambda rig: baselines.fixed_tc_drop(rig) and Filter(lambda: 7), "7 packets were counted"),
    ],
)
def test_a_row_with_the_wrong_verdict_gives_no_figure(install, message):
    with pytest.raises(LabError, match=message):
        measure([Cell("row", "column", install, workloads.flood(4))], Effort(quick=True))


@pytest.mark.kernel
def test_a_probe_sees_a_rule_take_effect_and_refuses_one_that_is_in_force():
    rule = f"table ip t {{ chain c {{ type filter hook input priority 0; udp dport {PROBE_PORT} drop; }}; }}"
    with LabHost() as host:
        assert seconds_until_dropped([host], "198.19.0.1", lambda: host.nft(rule)) >= 0
        with pytest.raises(LabError, match="dropped before the change"):
            seconds_until_dropped([host], "198.19.0.1", lambda: None)
