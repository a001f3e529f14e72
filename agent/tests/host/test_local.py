"""The local policy and `off`, beside the server's policies."""

import pytest
from agent_support.documents import base, listed, port, revision, snapshot

from floodwall_agent.reconcile import ApplyError
from floodwall_policy.wire.snapshot import ListReference

pytestmark = pytest.mark.kernel


def test_the_local_policy_joins_the_walk_and_is_shown_to_the_server(agent, machine):
    agent.start().receive(snapshot(revision(1, port(1), port(2))))
    agent.apply(port(1, "pass"), port(3), name="a-first")
    assert machine.stopped(1, 2, 3) == [2, 3]
    assert agent.status.local_policy["name"] == "a-first"
    agent.apply(port(4))
    agent.receive(snapshot(revision(2, port(1))))
    assert machine.stopped(1, 2, 3, 4) == [1, 4]


def test_names_that_the_server_uses_too_are_kept_apart(agent, machine):
    theirs, ours = base("198.19.0.1"), base("198.19.0.2")
    lists = {"bad": ListReference(digest=theirs.digest)}
    agent.start().apply(listed("bad"), name="edge", lists={"bad": ours})
    agent.receive(snapshot(revision(1, listed("bad")), lists=lists), theirs)
    assert machine.stopped_sources("198.19.0.1", "198.19.0.2", "198.19.0.3") == ["198.19.0.1", "198.19.0.2"]
    assert [(rule["policy"], rule["dropped"]["packets"]) for rule in agent.rules] == [
        ("edge", 1),
        ("local-edge", 1),
    ]


def test_off_holds_through_pushes_and_reboots_until_on(agent, machine):
    agent.start().receive(snapshot(revision(1, port(1))))
    agent.host.turn_off()
    agent.receive(snapshot(revision(2, port(2))))
    agent.reboot()
    agent.wait()
    assert (machine.stopped(1, 2), agent.rules, agent.outcomes) == ([], [], {"edge": ("off", None)})
    assert "xdp" not in machine.ip("link show eth0")
    agent.host.turn_on()
    assert (machine.stopped(1, 2), agent.outcomes) == ([2], {"edge": ("applied", 2)})


def test_only_an_apply_that_works_ends_off(agent, machine):
    agent.start(layers=["tc"]).receive(snapshot(revision(1, port(1))))
    agent.host.turn_off()
    with pytest.raises(ApplyError):
        agent.apply(port(2, "pass", layer="raw"))
    assert (machine.stopped(1), agent.status.off) == ([], True)
    agent.apply(port(2))
    agent.reboot()
    assert machine.stopped(1, 2) == [1, 2]


def test_the_latest_command_that_names_layers_decides(agent):
    agent.start(layers=["tc"]).apply(port(1), layers=["raw"])
    assert agent.layers == {"port-1": "raw"}
    agent.start(interfaces=["eth0"])
    assert agent.layers == {"port-1": "raw"}
    agent.start(layers=["nft_ingress"]).apply(port(1))
    assert agent.layers == {"port-1": "nft_ingress"}


def test_the_limit_on_rules_covers_both_sources(agent, machine):
    agent.start().receive(snapshot(revision(1, port(1))))
    with pytest.raises(ApplyError, match="4097 rules"):
        agent.apply(*(port(number) for number in range(2, 4098)))
    assert machine.stopped(1, 2) == [1]
