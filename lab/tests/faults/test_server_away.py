"""What a real server shows of a host that carried on without it."""

import json
from datetime import UTC, datetime

import pytest
from agent_support.documents import document, port
from fault_support.fleet import status_of

from floodwall_lab.traffic.scenario import Stream
from floodwall_lab.waiting import wait_for

pytestmark = pytest.mark.kernel


def test_a_cut_off_host_keeps_a_trial_takes_a_local_policy_and_fills_the_chart(stack):
    server, member = stack.server, stack.members["web-xdp"]

    def host():
        return server.call("GET", "/hosts/web-xdp")

    def rules():
        return {rule["name"] for rule in status_of(member)["rules"]}

    server.save_policy(document(port(1), name="trial"))
    trial = {"params": {"confirm_within": "1h"}, "headers": {"If-Match": "*"}}
    server.call("PUT", "/policies/trial", document(port(2), name="trial"), **trial)
    server.wait_until_applied("trial", len(stack.members))
    member.relay.cut()
    wait_for("the host to show as stale", lambda: host()["state"] == "stale")
    cut_at = datetime.now(UTC)

    local = stack.folder / "local.json"
    local.write_text(json.dumps(document(port(3), name="local")))
    member.run_agent("apply", str(local))
    assert rules() == {"port-2", "port-3"}
    member.traffic.start([Stream(name="gap", kind="udp", dst_port=3, rate=500, duration=2)])
    wait_for("the flood to end", lambda: not member.traffic.counts()["gap"].running)
    assert host()["local_policy"] is None
    window = {"from": cut_at.isoformat(), "to": datetime.now(UTC).isoformat(), "host": "web-xdp"}

    member.relay.restore()
    assert wait_for("the local policy to show", lambda: host()["local_policy"])["name"] == "local"
    wait_for(
        "the chart to show the flood",
        lambda: any(point["dropped_pps"] for point in server.call("GET", "/history", params=window)["items"]),
    )
    server.call("DELETE", "/policies/trial", headers={"If-Match": "*"})
    local.write_text(json.dumps(document(name="local")))
    member.run_agent("apply", str(local))


def test_a_removed_host_keeps_filtering_and_can_enrol_again_beside_its_agent(stack):
    server, member = stack.server, stack.members["web-tc"]
    server.save_policy(document(port(1), name="kept"))
    server.wait_until_applied("kept", len(stack.members))
    server.call("DELETE", "/hosts/web-tc")
    status = wait_for("the link to end", lambda: (found := status_of(member))["link"]["error"] and found)
    assert ("kept", "enforced") in [(rule["policy"], rule["state"]) for rule in status["rules"]]

    enroll = ["enroll", "--server", f"http://{member.relay.address}", "--plain-http"]
    token = f"--token={server.enrollment_token()}"
    taken = member.run_agent(*enroll, token, "--name", "web-xdp", check=False)
    assert (taken.returncode, taken.stderr.count("\n")) == (1, 1) and "web-xdp" in taken.stderr
    assert member.run_agent(*enroll, token, "--name", "web-tc").stdout.startswith("Enrolled as web-tc")
    assert member.run_agent(*enroll, token).stdout.startswith("Already enrolled as web-tc")
    stack.wait_until_connected()
    server.call("DELETE", "/policies/kept", headers={"If-Match": "*"})
