from datetime import UTC, datetime, timedelta

from server_support.replica import wait_for
from traffic_support.attacks import SampledHost, while_reporting
from traffic_support.links import LinkedHost

from floodwall_server.incidents.mitigation import extend_expiries

POLICY = "floodwall-temporary"


def drop(name):
    return {"name": name, "match": {"protocol": "udp"}, "action": "drop"}


def expiries(api):
    rules = api.get(f"/policies/{POLICY}").json()["rules"]
    return {rule["name"]: datetime.fromisoformat(rule["expires"]) for rule in rules}


def automatic_events(api):
    entries = api.get("/incidents/1/timeline").json().get("items", [])
    return [entry["text"] for entry in entries if entry["kind"] == "automatic"]


def test_a_rule_in_use_is_extended_and_one_that_meets_a_trickle_is_not(server, api):
    api.post("/temporary-rules", json={"hosts": {}, "rules": [drop("busy"), drop("idle")], "mode": "observe"})
    api.post("/temporary-rules", json={"hosts": {}, "rules": [drop("busy")]})
    assert [rule["mode"] for rule in api.get(f"/policies/{POLICY}").json()["rules"]] == ["enforce", "observe"]
    before = expiries(api)
    assert before["idle"] > datetime.now(UTC) + timedelta(hours=1)

    api.put("/settings/mitigation", json={"expire_when_idle": "3h"})
    host = LinkedHost(server, "web1")
    reports = host.backlog([0], dropped={"busy": 5000, "idle": 3})
    for rule in (rule for report in reports for rule in report.rules):
        rule.policy = POLICY
    host.store(*reports)
    for _ in range(2):
        server.transact(extend_expiries)
    after = expiries(api)
    assert after["busy"] > datetime.now(UTC) + timedelta(hours=3)
    assert after["idle"] == before["idle"]
    assert api.get(f"/policies/{POLICY}/status").json()["revision"] == 3


def test_a_policy_goes_once_all_its_rules_have_expired(server, api):
    document = {"version": 1, "hosts": {}, "rules": [drop("old") | {"expires": "2020-01-01T00:00:00Z"}]}
    for name in ("floodwall-incident-7", "mine"):
        assert api.put(f"/policies/{name}", json=document | {"name": name}).status_code == 201
    wait_for(lambda: api.get("/policies/floodwall-incident-7").status_code == 404)
    assert api.get("/policies/mine").status_code == 200


def test_automatic_mitigation_acts_only_on_attacked_hosts_that_opted_in(server, api):
    api.put("/settings/mitigation", json={"automatic": [{"hosts": {"auto": "yes"}}]})
    opted, calm = SampledHost(server, "opted", auto="yes"), SampledHost(server, "calm", auto="yes")
    manual = SampledHost(server, "manual")
    for host in (opted, manual):
        host.receives({"ntp": 50_000})
    events = while_reporting([opted, calm, manual], lambda: automatic_events(api))
    assert events == ["Automatic mitigation on opted: enforce ntp-reflection."]
    [policy] = api.get("/policies").json()["items"]
    assert policy["hosts"] == {"floodwall/host": "opted"}
    [record] = api.get("/audit", params={"action": "incident.mitigate"}).json()["items"]
    assert (record["actor"], record["after"]["max_harm"]) == ("(floodwall)", 0.001)

    api.delete(f"/policies/{policy['name']}", headers={"If-Match": "*"})
    opted.receives({"ntp": 50_000, "syn": 50_000})
    events = while_reporting([opted], lambda: automatic_events(api)[1:])
    assert events == ["Automatic mitigation on opted: enforce syn-flood."]


def test_automatic_mitigation_refuses_harm_that_is_too_high_or_unknown(server, api):
    api.put("/settings/mitigation", json={"automatic": [{"hosts": {}}]})
    game, new = SampledHost(server, "game", {"udp": 500}), SampledHost(server, "new", {})
    for host in (game, new):
        host.receives({"udp": 50_000})
    events = while_reporting([game, new], lambda: len(found := automatic_events(api)) == 2 and sorted(found))
    assert "would drop more than 0.1% of normal traffic" in events[0]
    assert "too few samples of normal traffic" in events[1]
    assert api.get("/policies").json()["items"] == []
