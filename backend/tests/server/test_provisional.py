from server_support.agent import FakeAgent
from server_support.documents import drop, policy, save
from server_support.replica import wait_for
from sqlalchemy import func, update

from floodwall_server.policies.tables import PolicyHead

SAFE, RISKY = policy(drop()), policy(drop("ssh", dst_port=22))


def let_time_run_out(server):
    server.transact(lambda session: session.execute(update(PolicyHead).values(confirm_by=func.now())))


def test_hosts_get_the_way_back_until_the_revision_is_confirmed(server, api):
    save(api, SAFE)
    save(api, policy(), confirm_within="1h")
    save(api, RISKY, confirm_within="10m")
    with FakeAgent(server) as agent:
        provisional = agent.snapshot.policies[0].provisional
        assert (provisional.fallback, provisional.fallback_revision) == (SAFE, 1)
        assert 300 < provisional.seconds_left <= 600
        assert api.put("/policies/edge/rules/x", json=drop("x")).status_code == 409
        assert api.post("/policies/edge/confirm", json={"revision": 2}).status_code == 409

        assert api.post("/policies/edge/confirm").json()["confirm_by"] is None
        [kept] = agent.next_snapshot().policies
        assert (kept.revision, kept.provisional) == (3, None)
        assert api.post("/policies/edge/confirm").status_code == 200


def test_a_lapsed_revision_is_undone_once_and_cannot_be_confirmed(server, second_server, api):
    def state():
        return agent.keep_alive() and api.get("/policies/edge/status").json()["hosts"][0]["state"]

    save(api, SAFE)
    save(api, RISKY, confirm_within="1h")
    with FakeAgent(server) as agent:
        let_time_run_out(server)
        assert api.post("/policies/edge/confirm").status_code == 409
        while agent.next_snapshot().policies[0].provisional:
            pass
        assert agent.snapshot.policies[0].document == api.get("/policies/edge").json() == SAFE
        agent.answer()
        wait_for(lambda: state() == "rolled_back")
        assert api.post("/policies/edge/confirm").status_code == 409
        newest = api.get("/policies/edge/revisions").json()["items"][0]
        assert (newest["revision"], newest["author"]) == (3, "(floodwall)")

        assert save(api, SAFE)["change"] == "unchanged"
        wait_for(lambda: state() == "applied")


def test_a_new_policy_that_lapses_is_deleted(server, api):
    save(api, RISKY, confirm_within="1s")
    wait_for(lambda: api.get("/policies/edge").status_code == 404)


def test_a_changed_selector_is_undone_by_the_hosts_on_both_sides(server, api):
    api.put("/lists/office", json={"text": "192.0.2.1"}).raise_for_status()
    old = policy(drop(src="@office"), hosts={"role": "web"})
    save(api, old)
    save(api, policy(drop(), hosts={"role": "dns"}), confirm_within="1h")
    with FakeAgent(server, "web", role="web") as web, FakeAgent(server, "dns", role="dns") as dns:
        [left], [joined] = web.snapshot.policies, dns.snapshot.policies
        assert (left.document["rules"], left.provisional.fallback, list(web.snapshot.lists)) == (
            [],
            old,
            ["office"],
        )
        assert (joined.document["rules"], joined.provisional.fallback, dns.snapshot.lists) == (
            [drop()],
            None,
            {},
        )
    assert api.delete("/lists/office").status_code == 409
