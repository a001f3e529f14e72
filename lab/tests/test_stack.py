import json
import select
import subprocess
from contextlib import suppress
from os import close, pidfd_open
from pathlib import Path

import httpx
import pytest

from floodwall_lab import programs
from floodwall_lab.bench.system.usage import descendants
from floodwall_lab.waiting import wait_for

pytestmark = pytest.mark.kernel


@pytest.fixture
def lab():
    command = [programs.command("floodwall-lab"), "stack", "--hosts", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process


def ask(lab, **request):
    print(json.dumps(request), file=lab.stdin, flush=True)
    return json.loads(lab.stdout.readline())


def test_a_stack_obeys_its_input_and_leaves_nothing_when_it_is_killed(lab):
    greeting = json.loads(lab.stdout.readline())
    headers = {"Authorization": f"Bearer {greeting['token']}"}

    def hosts_with_rates():
        hosts = httpx.get(f"{greeting['url']}/api/v1/hosts", headers=headers, timeout=60, trust_env=False)
        return {host["name"] for host in hosts.json()["items"] if host["traffic"]["received_pps"]}

    flood = {"name": "flood", "kind": "udp", "rate": 200, "duration": "5m"}
    assert ask(lab, do="start", streams=[flood], hosts=["web-9"]) == {
        "ok": False,
        "error": "no lab host is named 'web-9'",
    }
    assert ask(lab, do="start", streams=[flood])["ok"]
    assert ask(lab, do="simulate", count=2)["ok"]
    wait_for("rates from every host", lambda: hosts_with_rates() == {"web-xdp", "sim-0000", "sim-0001"})
    counts = ask(lab, do="stop")["hosts"]["web-xdp"]["flood"]
    assert counts["reached"] > 0
    assert not counts["running"]

    children = []
    for pid in descendants(lab.pid):
        with suppress(ProcessLookupError):
            children.append(pidfd_open(pid))
    assert len(children) > 3
    lab.kill()
    for child in children:
        ended = select.poll()
        ended.register(child, select.POLLIN)
        assert ended.poll(120_000)
        close(child)
    assert not Path(greeting["folder"]).exists()
