"""A real server, agent and kernel beside the model, and the comparison of the two."""

import shutil
import time
from contextlib import ExitStack, closing
from datetime import timedelta

from agent_support.disk import SmallDisk
from server_support.agent import enroll
from server_support.replica import Replica, pause_after
from sqlalchemy import update

from floodwall_agent.storage.identity import Identity, Server, identity_record
from floodwall_agent.storage.spare import runtime_folder
from floodwall_lab.net import LabHost
from floodwall_lab.net.relay import Relay
from floodwall_server.core.bus import SNAPSHOTS, notify
from floodwall_server.link.snapshots import Snapshots
from floodwall_server.policies.provisional import undo_lapsed
from floodwall_server.revisions.queries import lock_policies
from floodwall_server.revisions.tables import PolicyHead, Revision
from mixed_support.forked_agent import ForkedAgent
from mixed_support.model import Contents
from mixed_support.probe import MANAGER, Probe

HOUR = 3600
PEOPLE = ("alice", "bob")
_PATIENCE_SECONDS = 30


def document(name, rules):
    def spelled(rule):
        port = {"protocol": "udp", "dst_port": rule.port} if rule.port else {}
        return {"match": port | ({"src": "@feed"} if rule.listed else {}), "action": rule.action}

    rules = [{"name": f"rule-{number}", **spelled(rule)} for number, rule in enumerate(rules)]
    return {"version": 1, "name": name, "hosts": {}, "rules": rules}


def comes_to(read, expected, meanwhile=lambda: None):
    began = time.monotonic()
    while (found := read()) != expected and (waited := time.monotonic() - began) < _PATIENCE_SECONDS:
        meanwhile()
        pause_after(waited)
    assert found == expected, f"found {found}, and expected {expected}"


class World(ExitStack):
    def __init__(self, database_url, folder, layers):
        super().__init__()
        self._database_url, self._folder, self._layers = database_url, folder, layers
        # The model: what the server holds, what the host was last sent, and what its kernel drops.
        self.stored, self.sent, self.dropping = Contents(), Contents(), set()
        self.now = self.boots = 0
        self.linked, self.off, self.read_only = True, False, False
        # A change that makes no revision, so that the API cannot tell when the host has it.
        self.in_transit = False
        self._tokens = {}

    def open(self):
        self._serving = self.enter_context(ExitStack())
        self._start_server()
        api = self.server.api
        api.put("/settings/management-networks", json={"networks": [MANAGER]}).raise_for_status()
        api.put("/lists/feed", json={"text": "198.19.200.1"}).raise_for_status()
        self.machine = self.enter_context(LabHost(discovery=True))
        self.relay = self.enter_context(closing(Relay(self.machine, self._port)))
        self.probe = self.enter_context(Probe(self.machine))
        (self._folder / "disk").mkdir()
        self.disk = self.enter_context(closing(SmallDisk(self._folder / "disk", 512)))
        state = self.disk.path / "state"
        self.callback(shutil.rmtree, runtime_folder(state), ignore_errors=True)
        server = Server(url=f"http://{self.relay.address}")
        identity_record(state).save(Identity(server=server, name="web", credential=enroll(api, "web")))
        self.agent = self.enter_context(closing(ForkedAgent(self.machine, state, self._folder, self._layers)))
        self.agent.start()
        self.check()

    @property
    def _port(self):
        return int(self.server.url.rpartition(":")[2])

    def _start_server(self):
        self.server = self._serving.enter_context(Replica(self._database_url))
        self._snapshots = Snapshots()
        for name in set(PEOPLE) - self._tokens.keys():
            header = self.server.client_as("operator", name).headers["Authorization"]
            self._tokens[name] = header.removeprefix("Bearer ")
        self.clients = {name: self.server.client(token) for name, token in self._tokens.items()}

    def restart_server(self):
        self.relay.cut()
        self._serving.close()
        self._start_server()
        self.relay.port = self._port
        if self.linked:
            self.relay.restore()

    def call(self, who, method, path, status, **options):
        reply = self.clients[who].request(method, path, **options)
        assert reply.status_code == status, f"expected {status}, and got {reply.status_code}: {reply.text}"
        return reply

    def read(self, path, **params):
        return self.server.api.get(path, params=params).raise_for_status().json()

    def pass_time(self, seconds):
        """The agent's clocks go forward, and the server's deadlines come nearer."""

        async def bring_nearer(session):
            await lock_policies(session)
            for table in (PolicyHead, Revision):
                nearer = table.confirm_by - timedelta(seconds=seconds)
                await session.execute(update(table).where(nearer.is_not(None)).values(confirm_by=nearer))
            await undo_lapsed(session)
            await notify(session, SNAPSHOTS)

        self.now += seconds
        self.agent.set_clock(self.now, self.boots)
        if any(policy.deadline for policy in self.stored.policies.values()):
            self.server.transact(bring_nearer)
        for policy in self.stored.policies.values():
            policy.lapse(self.now)

    def check(self):
        """After every step."""
        if self.agent.pid:
            self.agent.ask("tick")
        if self.agent.pid and self.linked:
            self._check_delivery()
        else:
            comes_to(lambda: self._claims()[0], "stale")
        if self.agent.pid:
            self.follow()
        self._check_kernel()

    def follow(self):
        """What the kernel holds once the host has acted on what it was sent."""
        self.dropping = set() if self.off else self.sent.dropped_at(self.now)

    def _claims(self):
        [host] = self.read("/hosts")["items"]
        ours = (found for found in host["policies"] if found["name"] in self.stored.policies)
        others = {found["state"] for found in host["policies"] if found["name"] not in self.stored.policies}
        states = {found["name"]: (found["state"], found["in_force"]) for found in ours}
        return host["state"], host["in_sync"], states, others - {"off" if self.off else "applied"}

    def _check_delivery(self):
        """The kernel must be right by the time that the API says so."""
        expected = {
            name: ("off", None) if self.off else ("rolled_back" if p.undone else "applied", len(p.history))
            for name, p in self.stored.policies.items()
            if p.exists
        }
        claims = ("off" if self.off else "online", True, expected, set())
        comes_to(self._claims, claims, meanwhile=lambda: self.agent.ask("dial"))
        self.sent = self.stored.as_sent()
        if self.in_transit:
            self.server.transact(self._snapshots.refresh)
            newest = self._snapshots.for_host({"floodwall/host": "web"}).id
            comes_to(lambda: self.agent.ask("look")["snapshot"], newest, lambda: self.agent.ask("dial"))
        self.in_transit = False

    def _check_kernel(self):
        dropped = self.probe.dropped()
        leaked, hurt = sorted(self.dropping - dropped), sorted(dropped - self.dropping)
        assert not leaked and not hurt, f"the kernel passes {leaked}, and wrongly drops {hurt}"

    def check_policy(self, name):
        policy, reply = self.stored.policies[name], self.server.api.get(f"/policies/{name}")
        assert reply.status_code == (200 if policy.exists else 404), reply.text
        if policy.exists:
            found = reply.json(), int(reply.headers["Floodwall-Revision"])
            assert found == (document(name, policy.head.rules), len(policy.history)), found

    def check_records(self):
        """No edit is lost, and the history tells who made each and what became of it."""
        policies = self.stored.policies
        for name, policy in policies.items():
            self.check_policy(name)
            if policy.history:
                told = self.read(f"/policies/{name}/revisions", limit=5000)["items"][::-1]
                found = [(each["author"], each["confirmation"], each["deletes"]) for each in told]
                assert found == [(r.author, r.confirmation, r.deletes) for r in policy.history], found
        waiting = {each["name"] for each in self.read("/policies")["items"] if each["confirm_by"]}
        assert waiting == {name for name, policy in policies.items() if policy.deadline}
        gone = {each["name"] for each in self.read("/deleted-policies")["items"]}
        assert gone == {name for name, policy in policies.items() if policy.history and not policy.exists}
        records = self.read("/audit", action="policy.confirm", limit=5000)["items"]
        assert {(each["target"], number) for each in records for number in each["after"]["confirmed"]} == {
            (name, number)
            for name, policy in policies.items()
            for number, revision in enumerate(policy.history, 1)
            if revision.confirmation == "confirmed"
        }
        assert {each["address"] for each in self.read("/blocks")["items"]} == self.stored.blocks
