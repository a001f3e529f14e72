from contextlib import contextmanager

import pytest
from server_support.agent import FakeAgent
from server_support.documents import drop, policy, refused, save
from server_support.replica import wait_for

from floodwall_policy.model import LAYERS
from floodwall_policy.plan import InterfaceFindings, LayerFinding
from floodwall_policy.wire.status import Lifelines

LIFELINES = Lifelines(
    addresses=["198.18.0.1"],
    ssh_sessions=[("198.19.7.7", 50000, "198.18.0.1", 22)],
    resolvers=["198.18.0.53", "127.0.0.53"],
    gateways=["198.18.0.254", "not an address"],
)


@contextmanager
def host(server, name, taken=(), **labels):
    layers = {
        layer: LayerFinding(unavailable=f"{layer} is taken" if layer in taken else None) for layer in LAYERS
    }
    with FakeAgent(server, name, **labels) as agent:
        agent.answer(interfaces=[InterfaceFindings(name="eth0", layers=layers)], lifelines=LIFELINES)
        wait_for(lambda: server.api.get(f"/hosts/{name}").json()["interfaces"])
        yield agent


def review(api, *documents, **options):
    reply = api.post("/review", json={"policies": documents, **options})
    return {found["name"]: found for found in reply.raise_for_status().json()["policies"]}


def warnings(api, document):
    return [(w["kind"], w["rule"], w["message"]) for w in review(api, document)[document["name"]]["warnings"]]


def allow(name, **match):
    return drop(name, **match) | {"action": "pass"}


def test_hosts_are_grouped_by_the_layers_that_they_would_give(server, api):
    with (
        host(server, "a", role="web"),
        host(server, "b", role="web"),
        host(server, "c", ["xdp"], role="web"),
        host(server, "d", role="dns"),
    ):
        save(api, policy())
        found = review(api, policy(drop(), drop("pinned") | {"layer": "xdp"}, hosts={"role": "web"}))["edge"]
    assert (found["change"], found["hosts"], found["leaving_hosts"]) == ("updated", ["a", "b", "c"], ["d"])
    assert found["etag"] == api.get("/policies/edge").headers["etag"]
    assert [(kind["hosts"], [rule["layer"] for rule in kind["rules"]]) for kind in found["kinds"]] == [
        (["a", "b"], ["xdp", "xdp"]),
        (["c"], ["tc", None]),
    ]
    assert found["kinds"][1]["rules"][0]["reason"] == "tc: xdp is taken"
    assert [(w["kind"], w["rule"], w["hosts"]) for w in found["warnings"]] == [
        ("cannot_place", "pinned", ["c"]),
        ("shadowed", "pinned", []),
    ]


def test_a_lock_out_is_named_unless_a_management_network_prevents_it(server, api):
    everything = policy({"name": "rest", "match": {}, "action": "drop"})
    with host(server, "a"):
        assert [message for _, _, message in warnings(api, everything)] == [
            "it cuts the SSH session from 198.19.7.7",
            "it cuts new SSH connections from 198.19.7.7",
            "it cuts replies from the resolver 198.18.0.53",
            "it cuts ICMP errors from the gateway 198.18.0.254",
            "it matches every packet, so it drops all that no earlier rule passes",
        ]
        api.put("/settings/management-networks", json={"networks": ["198.19.7.0/24"]})
        assert warnings(api, policy(drop(dst_port=22))) == []


def test_taking_away_a_pass_can_lock_out_too(server, api):
    save(api, policy(allow("office", src="198.19.7.0/24"), name="allowed", priority=5))
    save(api, policy(drop("ssh", dst_port=22)))
    with host(server, "a"):
        found = review(api, policy(drop("ssh", dst_port=22)), prune=True)
    assert (found["edge"]["change"], found["allowed"]["change"]) == ("unchanged", "deleted")
    message = "without rule office, edge/ssh cuts the SSH session from 198.19.7.7"
    assert found["allowed"]["warnings"][0]["message"] == message


def test_a_selector_without_hosts_and_a_past_expiry_are_named(api):
    document = policy(drop() | {"expires": "2020-01-01T00:00:00Z"}, hosts={"role": "wbe"})
    assert [found[:2] for found in warnings(api, document)] == [("no_hosts", None), ("expired", "flood")]
    assert (
        refused(api.post("/review", json={"policies": [policy(drop(src="@x"))]}))[0]
        == "policies[0].rules[0].match.src"
    )


@pytest.mark.parametrize(
    ("text", "field", "line"),
    [
        (
            "version: 1\nname: a\nhosts: {}\nrules:\n- name: r\n  match: {ttl: 999}\n  action: drop",
            "rules[0].match.ttl",
            6,
        ),
        (
            "version: 1\nname: a\nhosts: {}\nrules:\n- {name: r, match: {src: '@x'}, action: drop}",
            "rules[0].match.src",
            5,
        ),
        ("name: [", "", 1),
        ("", "", None),
    ],
)
def test_check_answers_with_the_field_and_the_line(api, text, field, line):
    checked = api.post("/check", content=text).raise_for_status().json()
    assert (checked["document"], checked["errors"][0]["field"], checked["errors"][0]["line"]) == (
        None,
        field,
        line,
    )


def test_check_gives_the_document_back(api):
    assert api.post("/check", json=policy(drop())).json() == {"document": policy(drop()), "errors": []}


def test_a_trace_names_the_rule_the_list_entry_and_the_layer(server, api):
    def trace(src, **fields):
        body = {"host": "a", "packet": {"src": src, "dst_port": 443}, **fields}
        return api.post("/trace", json=body).raise_for_status().json()

    api.put("/lists/bad", json={"entries": ["198.19.16.0/20"]})
    api.put("/settings/management-networks", json={"networks": ["198.19.16.0/28"]})
    save(api, policy(drop("known", src="@bad", dst="198.18.0.1")))
    with host(server, "a"):
        assert trace("198.19.17.1")["explanation"] == "edge/known drops it on xdp: @bad holds 198.19.16.0/20"
        assert trace("198.19.16.1")["explanation"] == "the management failsafe passes it on xdp"
        assert trace("198.19.32.1")["decided_by"] is None
        draft = policy({"name": "web", "match": {"dst_port": 443}, "action": "syn_cookie", "layer": "tc"})
        assert trace("198.19.17.1", draft=draft)["explanation"] == "edge/web answers it with a cookie on tc"
    wait_for(lambda: "not reporting" in " ".join(trace("198.19.17.1")["notes"]))
    assert refused(api.post("/trace", json={"host": "z", "packet": {}}))[0] == "host"
