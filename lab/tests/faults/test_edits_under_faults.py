"""Edits under steady traffic, while everything around the kernel is killed, cut and removed.

For a long run: FAULT_EDITS=300 FAULT_SEED=7 pytest lab/tests/faults/test_edits_under_faults.py
"""

import os
import random
import time

import pytest
from fault_support.edits import random_revision
from fault_support.fleet import STREAMS, Fleet

from floodwall_lab.waiting import wait_for

EDITS = int(os.environ.get("FAULT_EDITS", 20))
SEED = int(os.environ.get("FAULT_SEED", 1))
EDITS_PER_FAULT = 4


@pytest.mark.kernel
@pytest.mark.timeout(300 + 10 * EDITS)
def test_nothing_leaks_nothing_good_drops_and_every_host_converges(stack):
    chance = random.Random(SEED)
    fleet, server = Fleet(stack, chance), stack.server
    server.call("PUT", "/lists/forged", {"entries": ["198.19.0.0/16"]})
    fleet.save(random_revision(chance, 0))
    fleet.assert_converged()
    for member in fleet.members:
        member.traffic.start(STREAMS)

    faults = []
    for first in range(1, EDITS + 1, EDITS_PER_FAULT):
        faults = faults or chance.sample(fleet.faults, len(fleet.faults))
        # Nothing waits for this edit, so the fault may strike while the hosts are applying it.
        fleet.save(random_revision(chance, first))
        time.sleep(chance.uniform(0, 0.15))
        with faults.pop()():
            for number in range(first + 1, first + EDITS_PER_FAULT):
                fleet.save(random_revision(chance, number))
                server.call("POST", "/lists/forged/entries", {"add": [f"fd00:bad::{number:x}"]})
                server.http.get("/policies/edge/status", params={"wait": 0.5, "rules": False})
        fleet.assert_converged()
        fleet.assert_nothing_leaked()

    for member in fleet.members:
        member.traffic.stop(["flood", "good"])
        wait_for(
            "the last good packets", lambda m=member: (n := m.traffic.counts()["good"]).reached == n.sent, 30
        )
        counts = member.traffic.counts()
        member.traffic.stop()
        assert counts["flood"].sent > counts["flood"].reached and counts["good"].sent
        assert (counts["web"].served > 0, counts["web"].failed) == (True, 0)
    fleet.assert_nothing_leaked()
    server.call("DELETE", "/policies/edge", headers={"If-Match": "*"})
