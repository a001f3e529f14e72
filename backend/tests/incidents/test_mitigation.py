import json
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from policy_support.traffic import NTP, QUERIES, forged
from pydantic import ValidationError
from server_support.agent import FakeAgent
from server_support.documents import drop, policy
from server_support.populated import CREDENTIAL
from server_support.replica import Replica, wait_for
from sqlalchemy import update
from traffic_support.attacks import VICTIM, SampledHost, sampled_incident, while_reporting
from traffic_support.links import LinkedHost

from floodwall_policy.wire.attack import AttackReport
from floodwall_server.core.database import now
from floodwall_server.defence.tables import Mitigation
from floodwall_server.hosting.migrate import migrate
from floodwall_server.hosting.restore import restore
from floodwall_server.incidents.expiry import keep_while_needed
from floodwall_server.incidents.lifecycle import Uptime
from floodwall_server.telemetry.tables import RuleTotal

RULE = {"name": "ntp", "match": {"protocol": "udp", "src_port": 123}, "action": "drop"}


def rules(api):
    return api.get("/incidents/1/rules").json().get("items", [])


def automatic_events(api):
    entries = api.get("/incidents/1/timeline").json().get("items", [])
    return sorted(entry["text"] for entry in entries if entry["kind"] == "automatic")


def add(api, *added, mode="enforce", **params):
    return api.post("/incidents/1/rules", json={"rules": list(added), "mode": mode}, params=params)


def attacked(server, api, attack=(NTP,)):
    host = SampledHost(server, "web1")
    host.receives(attack)
    sampled_incident(api, [host])
    return host


def test_a_rule_goes_to_the_hosts_where_its_addresses_are_attacked(server, api):
    hosts = [SampledHost(server, f"web{number}") for number in (1, 2)]
    for host, address in zip(hosts, (VICTIM, "198.18.9.1"), strict=True):
        host.receives([NTP.at(50_000, dst=address)])
    sampled_incident(api, hosts)
    [offer] = api.get("/incidents/1/suggestions").json()["rules"]
    assert sorted(offer["rule"]["match"]["dst"]) == [VICTIM, "198.18.9.1"]
    narrow = RULE | {"name": "narrow", "match": {"dst": "198.18.9.0/24"}}
    review = api.post("/review", json={"incident_rules": {"incident": 1, "rules": [narrow]}}).json()
    assert review["policies"][0]["hosts"] == ["web2"]
    add(api, narrow, RULE).raise_for_status()
    assert wait_for(lambda: hosts[0].given and hosts[1].given and [host.given for host in hosts]) == [
        ["ntp"],
        ["narrow", "ntp"],
    ]
    packet = {"protocol": "udp", "src": "198.19.0.1", "dst": "198.18.9.1"}
    traces = [api.post("/trace", json={"host": name, "packet": packet}).json() for name in ("web1", "web2")]
    assert [trace["verdict"] for trace in traces] == ["pass", "drop"]

    add(api, offer["rule"]).raise_for_status()
    wait_for(lambda: all("ntp-reflection" in host.given for host in hosts))
    own = [host.snapshot.policies[0].document["rules"][-1]["match"]["dst"] for host in hosts]
    assert own == [[VICTIM], ["198.18.9.1"]]


@pytest.mark.parametrize("late_address", [VICTIM, "198.18.9.2"])
def test_a_suggestion_is_applied_as_it_was_read_though_a_host_has_joined_since(server, api, late_address):
    hosts = [SampledHost(server, f"web{number}") for number in (1, 2, 3)]
    for host, address in zip(hosts, (VICTIM, "198.18.9.1", late_address), strict=True):
        host.receives([NTP.at(50_000, dst=address)])
    sampled_incident(api, hosts[:2])
    [offer] = api.get("/incidents/1/suggestions").json()["rules"]
    assert offer["addresses"] == {"web1": [VICTIM], "web2": ["198.18.9.1"]}
    sampled_incident(api, hosts)

    def click(addresses):
        return {"rules": [offer["rule"]], "addresses": addresses}

    for wrong, why in (
        ({"other": offer["addresses"]}, "no rule 'other'"),
        ({"ntp-reflection": {}}, "names no host"),
        ({"ntp-reflection": {"web9": [VICTIM]}}, "web9 is not one"),
        ({"ntp-reflection": {"web1": []}}, "web1 needs"),
        ({"ntp-reflection": {"web1": ["0.0.0.0/0"]}}, "web1 needs"),
    ):
        refused = api.post("/incidents/1/rules", json=click(wrong))
        assert (refused.status_code, why in refused.text) == (422, True), refused.text

    shown = click({"ntp-reflection": offer["addresses"]})
    review = api.post("/review", json={"incident_rules": shown | {"incident": 1}}).json()
    assert review["policies"][0]["hosts"] == ["web1", "web2"]
    api.post("/incidents/1/rules", json=shown).raise_for_status()
    wait_for(lambda: all(host.given for host in hosts[:2]))
    own = [host.snapshot.policies[0].document["rules"][0]["match"]["dst"] for host in hosts[:2]]
    assert own == [[VICTIM], ["198.18.9.1"]]
    assert [left["hosts"] for left in api.get("/incidents/1/suggestions").json()["rules"]] == [["web3"]]


def test_what_one_host_says_spoils_no_incident(server, api):
    honest, odd = attacked(server, api), LinkedHost(server, "odd")
    report = honest.host.defender.accounts[0].report().model_dump(mode="json") | {"sent_at": time.time()}
    for wrong in ({"targets": {"::::": 1}}, {"targets": {"1.1.1.1-2.2.2.2": 1}}, {"senders": ["\0"]}):
        with pytest.raises(ValidationError):
            AttackReport.model_validate(report | {"attack": report["attack"] | wrong})
    later = {"vector": "udp", "remedy": "state", "coverage": 1, "mode": "enforce", "since": 1, "used_at": 1}
    unknown = [{"name": "later", "match": {"colour": "red"}, "action": "drop"}, drop("listed", src="@absent")]
    report["attack"]["rules"] = report["attack"]["suggestions"] = [later | {"rule": rule} for rule in unknown]
    odd.send(AttackReport.model_validate(report))
    assert [rule["rule"] for rule in wait_for(lambda: rules(api))] == [{"name": "later"}, {"name": "listed"}]
    assert [offer["hosts"] for offer in api.get("/incidents/1/suggestions").json()["rules"]] == [["web1"]]
    assert (
        api.post("/trace", json={"host": "odd", "packet": {"src": "198.19.0.1"}}).json()["verdict"] == "pass"
    )


def test_a_rule_replaces_its_namesake_but_observing_never_stops_one_that_drops(server, api):
    host = attacked(server, api)
    assert [add(api, RULE, mode=mode).json()["change"] for mode in ("observe", "enforce")] == [
        "created",
        "updated",
    ]
    assert add(api, RULE, mode="observe").json()["change"] == "unchanged"
    refused = add(api, RULE | {"match": {"protocol": "udp"}}, mode="observe")
    assert (refused.status_code, "would stop dropping" in refused.json()["detail"]) == (409, True)
    assert [(rule["rule"]["mode"], rule["ending"]) for rule in rules(api)] == [
        ("observe", "admin replaced it"),
        ("enforce", None),
    ]
    while_reporting([host], lambda: host.host.stopped_pps)
    assert "named 'ntp'" in add(api, RULE, RULE).json()["detail"]
    assert api.delete("/incidents/1/rules/absent").status_code == 404
    assert "/incidents/ID/rules" in api.get("/policies/floodwall-incident-1").json()["detail"]
    assert (
        api.put("/policies/floodwall-automatic", json=policy(name="floodwall-automatic")).status_code == 422
    )


def test_a_rule_may_name_a_list_which_its_hosts_then_get(server, api):
    with FakeAgent(server, "web2") as agent:
        agent.answer()
        host = attacked(server, api)
        report = host.host.defender.accounts[0].report()
        agent.send(AttackReport(attack=report.attack, sent_at=time.time()))
        wait_for(lambda: api.get("/incidents/1").json()["host_count"] == 2)
        assert "no list 'bad'" in add(api, drop("listed", src="@bad")).json()["detail"]
        api.put("/lists/bad", json={"entries": ["203.0.113.0/24"]}).raise_for_status()
        add(api, drop("listed", src="@bad")).raise_for_status()
        digest = agent.next_snapshot().lists["bad"].digest
        assert server.client(agent.credential).get(f"/agent/lists/{digest}").is_success
    assert "floodwall-incident-1" in api.delete("/lists/bad").json()["detail"]
    assert api.get("/addresses/203.0.113.9").json()["rules"][0]["policy"] == "floodwall-incident-1"


def test_a_provisional_rule_is_undone_unless_a_person_confirms_it(server, api):
    host = attacked(server, api)
    add(api, RULE).raise_for_status()
    assert add(api, drop("kept"), confirm_within="1h").json()["confirm_by"]
    timer = wait_for(lambda: host.snapshot.policies and host.snapshot.policies[0].provisional)
    assert ([rule["name"] for rule in timer.fallback["rules"]], 3500 < timer.seconds_left <= 3600) == (
        ["ntp"],
        True,
    )
    assert add(api, drop("kept")).status_code == 409
    assert api.post("/incidents/1/confirm").status_code == 204
    wait_for(lambda: not host.snapshot.policies[0].provisional)

    add(api, drop("risky"), confirm_within="1h").raise_for_status()
    lapse = update(Mitigation).where(Mitigation.confirm_by.is_not(None)).values(confirm_by=now())
    server.transact(lambda session: session.execute(lapse))
    assert api.post("/incidents/1/confirm").status_code == 409
    wait_for(
        lambda: rules(api)[2]["ending"] == "it was not confirmed in time" and host.given == ["ntp", "kept"]
    )


def test_a_rule_is_extended_while_an_attack_needs_it_and_not_for_real_traffic(server, api):
    host = attacked(server, api)
    add(api, RULE, drop("idle")).raise_for_status()

    def expiries_after_use():
        soon = now() + timedelta(minutes=5)

        async def use(session):
            await session.execute(update(Mitigation).values(expires_at=soon))
            totals = dict.fromkeys((c.name for c in RuleTotal.__table__.columns if not c.nullable), 0)
            used = {"policy": "floodwall-incident-1", "name": "ntp", "busy_at": time.time()}
            await session.merge(RuleTotal(**totals | used))
            await keep_while_needed(server.runtime, session)

        server.transact(use)
        return [
            datetime.fromisoformat(rule["expires_at"]) > soon + timedelta(minutes=50) for rule in rules(api)
        ]

    assert expiries_after_use() == [True, False]
    host.receives({})
    while_reporting([host], lambda: api.get("/incidents/1").json()["state"] == "calm")
    api.post("/incidents/1/close", json={}).raise_for_status()
    assert expiries_after_use() == [False, False]
    server.runtime.service(Uptime).since -= 3600
    server.transact(lambda session: session.execute(update(Mitigation).values(expires_at=now())))
    wait_for(lambda: [rule["ending"] for rule in rules(api)] == ["it expired"] * 2 and not host.given)


def test_only_hosts_that_opted_in_act_and_what_a_person_removes_stays_removed(server, api):
    api.put("/settings/mitigation", json={"automatic": [{"hosts": {"auto": "yes"}}]})
    opted, calm = SampledHost(server, "opted", auto="yes"), SampledHost(server, "calm", auto="yes")
    manual = SampledHost(server, "manual")
    wait_for(lambda: opted.snapshot.id)
    for host in (opted, manual):
        host.receives({"ntp": 50_000})
    assert while_reporting(
        [opted, calm, manual], lambda: len(found := automatic_events(api)) == 2 and found
    ) == [
        "Automatic mitigation is off on manual. It would have enforced ntp-reflection.",
        "Automatic mitigation on opted: enforce ntp-reflection.",
    ]
    [rule] = while_reporting(
        [opted], lambda: rules(api)[0]["states"][0]["state"] == "enforced" and rules(api)
    )
    assert (rule["hosts"], rule["automatic"], api.get("/policies").json()["items"]) == (["opted"], True, [])
    [record] = api.get("/audit", params={"action": "incident.mitigate"}).json()["items"]
    assert (record["actor"], record["after"]["host"]) == ("(floodwall)", "opted")

    api.delete("/incidents/1/rules/ntp-reflection").raise_for_status()
    assert rules(api)[0]["states"][0]["state"] == "leaving"
    opted.receives({"ntp": 50_000, "syn": 50_000})
    while_reporting([opted], lambda: len(rules(api)) == 2 and rules(api)[0]["ended_at"])
    assert [(rule["rule"]["name"], rule["ending"]) for rule in rules(api)] == [
        ("ntp-reflection", "admin removed it"),
        ("syn-flood", None),
    ]
    while_reporting([opted], lambda: any("a person has removed" in text for text in automatic_events(api)))


def test_a_host_says_why_it_left_a_rule_out(server, api):
    api.put("/settings/mitigation", json={"automatic": [{"hosts": {}}]})
    host = SampledHost(server, "dns", [QUERIES])
    wait_for(lambda: host.snapshot.id)
    host.receives([QUERIES.at(50_000, src=forged)])
    [event] = while_reporting([host], lambda: automatic_events(api))
    assert event.startswith("dns left out limit-udp-flood-53: it would drop 9")
    assert (event.endswith(f"% of UDP port 53 on {VICTIM}."), rules(api)) == (True, [])


def test_three_hundred_hosts_defend_themselves_at_once_and_no_policy_waits_for_them(server, api):
    api.put("/settings/mitigation", json={"automatic": [{"hosts": {}}]})
    first = SampledHost(server, "web0")
    wait_for(lambda: first.snapshot.id)
    first.receives([NTP])
    while_reporting([first], lambda: first.host.own_rules)
    report = (
        first.host.defender.accounts[0].report().model_copy(update={"sent_at": time.time(), "moments": []})
    )
    with psycopg.connect(server.database_url) as holder:
        holder.execute("LOCK policies IN EXCLUSIVE MODE")
        for number in range(1, 300):
            LinkedHost(server, f"web{number}").send(report)
        [rule] = wait_for(lambda: (found := rules(api)) and len(found[0]["hosts"]) == 300 and found)
    assert rule["rule"]["name"] == "ntp-reflection"


def test_an_upgrade_turns_an_incidents_policies_into_mitigations(new_database):
    url = new_database("template0")
    restore(url, Path(__file__).parents[1] / "server/releases/0.1.0.dump")
    live = RULE | {"mode": "enforce", "expires": "2100-01-01T00:00:00Z"}
    histories = {
        "floodwall-incident-1": [({"role": "web"}, 10, [drop("gone"), live]), ({"role": "web"}, 10, [live])],
        "floodwall-incident-1-host-1": [({"floodwall/host": "web-1"}, 10, [live])],
        "floodwall-incident-9": [({}, 5, [drop("edited")])],
    }
    with psycopg.connect(url) as database:
        for name, history in histories.items():
            for number, (hosts, priority, held) in enumerate(history, 1):
                document = json.dumps(policy(*held, name=name, hosts=hosts) | {"priority": priority})
                [last] = database.execute(
                    "INSERT INTO revisions (policy, number, etag, author, document, hosts, priority,"
                    " rule_count, size, lists) VALUES (%s, %s, %s, 'alice', %s, %s, %s, 1, 1, '{}')"
                    " RETURNING id",
                    (name, number, f'"{name}{number}"', document, json.dumps(hosts), priority),
                ).fetchone()
            database.execute("INSERT INTO policies (name, revision_id) VALUES (%s, %s)", (name, last))
    migrate(url)
    with Replica(url) as upgraded, FakeAgent(upgraded, credential=CREDENTIAL) as agent:
        found = [(r["rule"]["name"], r["hosts"], r["author"], r["ending"]) for r in rules(upgraded.api)]
        assert found == [
            ("gone", ["web-1", "web-2"], "alice", "alice removed it"),
            ("ntp", ["web-1", "web-2"], "alice", None),
            ("ntp-auto", ["web-1"], "alice", None),
        ]
        held = {p.name: p.document["rules"] for p in agent.snapshot.policies}
        assert [rule["name"] for rule in held["floodwall-incident-1"]] == ["ntp", "ntp-auto"]
        assert datetime.fromisoformat(held["floodwall-incident-1"][0]["expires"]) == datetime(
            2100, 1, 1, tzinfo=UTC
        )
        assert upgraded.api.get("/policies/floodwall-kept-incident-9").json()["priority"] == 5
        *_, old = upgraded.api.get("/incidents", params={"address": VICTIM}).json()["items"]
        assert old["id"] == 1
        assert upgraded.api.get(f"/incidents/1/addresses/{VICTIM}").json()["peak_pps"] >= old["peak_pps"]
