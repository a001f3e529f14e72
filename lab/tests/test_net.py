import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from floodwall_lab.net import LabHost, Witness
from floodwall_lab.traffic.headers import UDP, Envelope, constant

pytestmark = pytest.mark.kernel


@pytest.fixture
def host():
    with LabHost() as made:
        yield made


def udp_frame(port, tag=b""):
    envelope = Envelope(constant(socket.inet_aton("198.19.0.1")))
    frame = envelope.frames(UDP, envelope.udp(9, port, constant(bytes(18)))).tobytes()
    return frame[:12] + tag + frame[12:]


@pytest.mark.parametrize("discovery", [False, True])
@pytest.mark.parametrize(
    ("family", "address"), [(socket.AF_INET, LabHost.ipv4), (socket.AF_INET6, LabHost.ipv6)]
)
def test_the_peer_reaches_the_host(discovery, family, address):
    with (
        LabHost(discovery=discovery) as host,
        host.socket(family) as listener,
        host.peer.socket(family) as client,
    ):
        listener.bind((address, 80))
        listener.listen()
        client.settimeout(30)
        client.connect((address, 80))
        assert client.getpeername()[0] == address


def test_neither_side_has_another_device(host):
    for side in (host, host.peer):
        assert side.run("ls", "/sys/class/net").stdout.split() == ["eth0", "lo"]
    assert host.peer.ip("route show default") == ""


def test_the_witness_tells_where_a_frame_stopped(host):
    host.nft("""
        table netdev t { chain c { type filter hook ingress device eth0 priority 0; udp dport 1 drop; }; }
        table inet t { chain c { type filter hook prerouting priority -450; udp dport 2 drop; }; }
    """)
    frames = [udp_frame(1), udp_frame(2), udp_frame(3), udp_frame(3, tag=b"\x81\x00\x00\x07")] * 200
    past_ingress, past_raw = Witness(host).observe(frames)
    assert past_ingress == [False, True, True, True] * 200
    assert past_raw == [False, False, True, False] * 200


def test_a_first_child_made_inside_a_host_leaves_later_ones_outside():
    script = """
from floodwall_lab import processes
from floodwall_lab.net.namespace import Namespace
with (host := Namespace()).inside():
    host.spawn("true").wait()
processes.spawn(["readlink", "/proc/self/ns/net"]).wait()
"""
    found = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert found.strip() == str(Path("/proc/thread-self/ns/net").readlink())


def test_a_killed_lab_takes_its_children_along():
    script = "from floodwall_lab.net import LabHost; print(LabHost().spawn('sleep', '60').pid); input()"
    with subprocess.Popen(
        [sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as lab:
        child = Path(f"/proc/{int(lab.stdout.readline())}")
        while (child / "comm").read_text() != "sleep\n":
            os.sched_yield()
        lab.kill()
        # The pipe closes only when the child, which shares it, is gone too.
        assert lab.communicate(timeout=30)[0] == b""
