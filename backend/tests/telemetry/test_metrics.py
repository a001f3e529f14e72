import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from traffic_support.links import LinkedHost
from traffic_support.reports import Reporter

from floodwall_policy.wire.report import Health
from floodwall_server.metrics import collect

ROOT = Path(__file__).parents[3]


def scrape(server):
    return server.api.get(f"{server.url}/metrics").raise_for_status().text


def values(server):
    families = text_string_to_metric_families(scrape(server))
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


def test_counters_outlast_an_agents_restart_and_a_stale_host_has_no_gauges(server, second_server):
    host = LinkedHost(server, "web1")
    for _ in range(2):
        Reporter.__init__(host)
        host.connect(server)
        host.store(*host.backlog([10, 20], ending=10, dropped={"ntp": 100}, health=Health(softirq_share=0.5)))
    found = values(second_server)
    assert found["floodwall_host_packets_total", "passed", "web1"] == 60
    assert found["floodwall_layer_dropped_bytes_total", "web1", "xdp"] == 40_000
    assert found["floodwall_rule_dropped_packets_total", "edge", "ntp"] == 400
    assert (found["floodwall_host_reporting", "web1"], found["floodwall_hosts", "stale"]) == (0, 1)
    assert ("floodwall_host_softirq_ratio", "web1") not in found
    assert found["floodwall_incidents_open", "attack"] == 0


def test_labels_are_bounded_and_the_busiest_rules_stay(server, monkeypatch):
    monkeypatch.setattr(collect, "MOST_HOSTS", 1)
    monkeypatch.setattr(collect, "MOST_RULES", 2)
    for name in ("web1", "web2"):
        host = LinkedHost(server, name)
        host.store(*host.backlog([1], dropped={"a": 1, "b": 30, "c": 20}))
    found = values(server)
    assert {key[1] for key in found if key[0] == "floodwall_host_reporting"} == {"web1"}
    assert {key[1] for key in found if key[0] == "floodwall_rule_matched_bytes_total"} == {"b", "c"}
    assert found["floodwall_hosts", "reporting"] + found["floodwall_hosts", "stale"] == 2


def test_a_token_can_be_scoped_to_metrics_and_none_is_refused(server, api):
    token = api.post("/tokens", json={"name": "prometheus", "role": "viewer", "scopes": ["metrics"]}).json()
    assert server.client(token["token"]).get(f"{server.url}/metrics").status_code == 200
    assert server.client().get(f"{server.url}/metrics").status_code == 401


def test_the_alerts_the_dashboard_and_the_manual_name_the_metrics_that_exist(server):
    served = set(re.findall(r"^# TYPE (\w+)", scrape(server), re.MULTILINE))

    def named_in(path):
        return set(re.findall(r"\bfloodwall_\w+", (ROOT / path).read_text()))

    for example in ("alerts.yml", "grafana-dashboard.json"):
        assert set() < named_in(f"deploy/monitoring/{example}") <= served
    assert named_in("docs/monitoring.md") == served
