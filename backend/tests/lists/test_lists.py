from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from server_support.agent import FakeAgent
from server_support.documents import drop, policy, refused, save
from sqlalchemy import update

from floodwall_policy import limits
from floodwall_policy.address_list import ListBase
from floodwall_server.core.database import now
from floodwall_server.lists.tables import ListEntry


def content(api, name="bad"):
    return api.get(f"/lists/{name}/content").text.split()


def change(api, **body):
    return api.post("/lists/bad/entries", json=body)


@pytest.fixture
def bad(api):
    assert api.put("/lists/bad", json={"entries": ["198.19.10.0/23", "198.19.11.0/24"]}).status_code == 201


def test_a_list_is_merged_shown_and_replaced(api, bad):
    assert content(api) == ["198.19.10.0/23"]
    reply = api.put(
        "/lists/bad/content", content=b"\xef\xbb\xbfAddress;Why\r\n10.1.0.0/16;x\r\n2001:DB8::1;y\r\n"
    )
    shown = reply.json()
    assert (reply.status_code, shown["sample"]) == (200, ["10.1.0.0/16", "2001:db8::1"])
    assert shown["warnings"] == ["10.1.0.0/16 overlaps the private range 10.0.0.0/8"]
    api.put("/lists/bad", json={"description": "scanners"})
    (item,) = api.get("/lists").json()["items"]
    assert (item["description"], item["ipv4"], item["ipv6"]) == ("scanners", 1, 1)


def test_the_warnings_are_those_of_the_last_upload_even_if_its_addresses_are_the_same(api):
    plain, table = "198.19.0.1\n198.19.0.1\n", "attacker,victim\n198.19.0.1,198.18.0.1\n"
    replies = [api.put("/lists/bad/content", content=text).json() for text in (plain, table, plain)]
    assert [(shown["entries_read"], len(shown["warnings"])) for shown in replies] == [(2, 0), (1, 1), (2, 0)]


def test_a_bad_file_a_preview_and_a_dry_run_change_nothing(api, bad):
    assert "line 2" in refused(api.put("/lists/bad/content", content="198.19.0.1\n198.19.0.256"))[1]
    assert refused(api.put("/lists/bad", json={"entries": ["198.19.0.1", "x"]}))[0] == "entries[1]"
    assert api.post("/list-preview", content="198.19.0.1").json()["sample"] == ["198.19.0.1"]
    assert api.put("/lists/bad?dry_run=true", json={"text": "198.19.0.2"}).json()["sample"] == ["198.19.0.2"]
    assert content(api) == ["198.19.10.0/23"]


def test_a_list_in_use_cannot_be_deleted(api, bad):
    save(api, policy(drop(src="@bad")))
    assert api.get("/lists/bad").json()["used_by"] == ["edge"]
    assert api.delete("/lists/bad").status_code == 409
    api.delete("/policies/edge")
    assert api.delete("/lists/bad").status_code == 204
    assert api.get("/lists/bad").status_code == 404


def test_a_host_gets_the_base_by_its_hash_and_single_entries_in_the_snapshot(server, api, bad):
    other = api.put("/lists/other", json={"entries": ["198.19.99.1"]})
    save(api, policy(drop(src="@bad")))
    with FakeAgent(server) as agent:
        digest, as_agent = agent.snapshot.lists["bad"].digest, server.client(agent.credential)
        assert ListBase(as_agent.get(f"/agent/lists/{digest}").content).digest == digest
        change(api, add=["198.19.0.9"], expires_in="1h")
        reference = agent.next_snapshot().lists["bad"]
    assert (reference.digest, [entry.value for entry in reference.added]) == (digest, ["198.19.0.9"])
    foreign = ListBase.of([(4, 0xC6136301, 0xC6136301)]).digest
    assert other.is_success
    assert as_agent.get(f"/agent/lists/{foreign}").status_code == 404


def test_removing_cuts_from_the_base_and_from_added_ranges(api, bad):
    change(api, add=["198.19.0.0/30"], comment="scan")
    change(api, remove=["198.19.0.0", "198.19.10.0/24", "198.19.77.1"])
    assert content(api) == ["198.19.0.1-198.19.0.3", "198.19.11.0/24"]
    entries = {e["value"]: (e["kind"], e["comment"]) for e in api.get("/lists/bad/entries").json()["items"]}
    assert entries == {"198.19.0.1-198.19.0.3": ("added", "scan"), "198.19.10.0/24": ("removed", None)}
    assert refused(change(api, remove=["198.19.0.2"], expires_in="1h"), 409)[0] == "remove"
    change(api, add=["198.19.10.0/24"])
    assert content(api)[1] == "198.19.10.0/23"


def test_adjacent_entries_keep_their_own_lives_and_none_is_shortened(server, api, bad):
    change(api, add=["198.19.0.1"], expires_in="1h")
    change(api, add=["198.19.0.2"], expires_in="3h")
    change(api, add=["198.19.0.2"], expires_in="1s")
    older = update(ListEntry).values(expires_at=ListEntry.expires_at - timedelta(hours=2))
    server.transact(lambda session: session.execute(older))
    assert content(api) == ["198.19.0.2", "198.19.10.0/23"]
    (entry,) = api.get("/lists/bad/entries").json()["items"]
    assert entry["expires_at"] > (now() + timedelta(minutes=50)).isoformat()


def test_callers_at_once_lose_nothing(api, second_server, bad):
    def add(index):
        return change(second_server.api if index % 2 else api, add=[f"198.19.1.{index}"]).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(add, range(32))) == {200}
    assert content(api)[0] == "198.19.1.0/27"


def test_the_overlay_has_a_limit(api, bad, monkeypatch):
    monkeypatch.setattr(limits, "LIST_OVERLAY_ENTRIES", 2)
    assert "takes 2 single changes" in refused(change(api, add=["198.19.0.1", "198.19.0.3", "198.19.0.5"]))[1]
    assert content(api) == ["198.19.10.0/23"]
