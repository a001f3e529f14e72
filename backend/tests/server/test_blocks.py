from concurrent.futures import ThreadPoolExecutor

from server_support.agent import FakeAgent
from server_support.documents import refused, save
from server_support.replica import wait_for

from floodwall_policy.wire.status import Lifelines
from floodwall_server.policies import blocks


def block(api, address, **fields):
    return api.post("/blocks", json={"address": address, **fields}).raise_for_status().json()


def blocked(api):
    return sorted(found["address"] for found in api.get("/blocks").json()["items"])


def test_a_block_is_a_timed_rule_ahead_of_other_policies(server, api):
    with FakeAgent(server) as agent:
        made = block(api, " 2001:DB8::1/48 ", expires_in="1h", reason="scanner")
        [document] = (revision.document for revision in agent.next_snapshot().policies)
        assert (document["name"], document["priority"]) == (made["policy"], 10)
        assert document["rules"] == [
            {
                "name": made["rule"],
                "description": "scanner",
                "match": {"src": "2001:db8::/48"},
                "action": "drop",
                "expires": made["expires"],
            }
        ]
        assert api.delete("/blocks/2001:db8::/48").status_code == 200
        assert agent.next_snapshot().policies[0].document["rules"] == []


def test_blocking_again_never_shortens_a_block(api):
    day = block(api, "203.0.113.7", expires_in="1d", reason="first")
    again = block(api, "203.0.113.7", expires_in="1m")
    assert (again["expires"], again["revision"], again["reason"]) == (day["expires"], 1, "first")
    assert block(api, "203.0.113.7")["expires"] is None
    assert block(api, "203.0.113.7", expires_in="1m")["expires"] is None


def test_addresses_that_differ_only_in_punctuation_are_separate_blocks(api):
    made = [block(api, address)["address"] for address in ("::ffff:10.0.0.1", "::ffff:10:0:0:1")]
    assert blocked(api) == sorted(made)


def test_callers_who_block_at_once_lose_nothing(server, second_server):
    addresses = sorted(f"203.0.113.{n}" for n in range(20))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(block, [server.api, second_server.api] * 10, addresses))
    assert blocked(server.api) == addresses


def test_unblocking_reaches_every_selector_and_says_what_still_covers_the_address(api):
    long_range = "2001:db8:1111:2222:3333:4444:5555:6666-2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff"
    for address, hosts in (("203.0.113.7", {}), ("203.0.113.7", {"role": "web"}), ("203.0.113.0/24", {})):
        block(api, address, hosts=hosts)
    block(api, long_range)
    lifted = api.delete("/blocks/203.0.113.7").json()
    assert (len(lifted["policies"]), lifted["warnings"]) == (2, ["203.0.113.0/24 is still blocked"])
    assert "203.0.113.0/24 is still blocked" in api.delete("/blocks/203.0.113.7").json()["detail"]
    assert blocked(api) == [long_range, "203.0.113.0/24"]
    assert refused(api.post("/blocks", json={"address": "example.com"}))[0] == "address"
    assert refused(api.delete("/blocks/203.0.113"))[0] == "address"


def test_an_expired_block_gives_up_its_rule_and_old_revisions_go(server, api, monkeypatch):
    monkeypatch.setattr(blocks, "_REVISIONS_KEPT", 1)
    block(api, "203.0.113.7", expires_in="1h")
    document = api.get("/policies/floodwall-blocks").json()
    document["rules"][0]["expires"] = "2020-01-01T00:00:00Z"
    save(api, document)
    assert blocked(api) == []
    server.transact(blocks.tidy_blocks)
    history = api.get("/policies/floodwall-blocks/revisions").json()["items"]
    assert (history[0]["revision"], history[0]["rule_count"], history[-1]["revision"] > 1) == (3, 0, True)


def test_a_block_warns_of_what_it_cannot_stop_and_of_a_lock_out(server, api):
    assert block(api, "203.0.113.7")["warnings"] == ["no host is reached yet"]
    api.put("/settings/management-networks", json={"networks": ["192.0.2.0/28"]})
    with FakeAgent(server) as agent:
        agent.answer(lifelines=Lifelines(ssh_sessions=[("192.0.2.99", 50000, "198.51.100.1", 22)]))
        wait_for(lambda: api.get("/hosts/web-1").json()["lifelines"]["ssh_sessions"])
        assert block(api, "192.0.2.0/24")["warnings"] == [
            "192.0.2.0/28 is a management network, so its packets still pass",
            "192.0.2.99 is an SSH client of host web-1",
        ]
