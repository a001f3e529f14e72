"""The wheel, installed outside the checkout as users install it."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from policy_support.frames import frame

from floodwall_lab import programs
from floodwall_lab.net import Witness
from floodwall_lab.stack import Stack

PROJECT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")

pytestmark = pytest.mark.timeout(900)


def run(*command, check=True):
    done = subprocess.run(command, cwd="/", capture_output=True, text=True, check=False)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The bin folders of a plain install by pip, and of one with the server by uv."""
    folder = tmp_path_factory.mktemp("installed")
    run(UV, "build", "--wheel", "--out-dir", folder, PROJECT)
    (wheel,) = folder.glob("*.whl")
    pins = folder / "constraints.txt"
    pins.write_text("\n".join(re.findall(r"^\w[^\\]*", (PROJECT / "requirements-dev.txt").read_text(), re.M)))
    plain, server = folder / "plain/bin", folder / "server/bin"
    run(sys.executable, "-m", "venv", plain.parent)
    run(plain / "pip", "install", "--only-binary=:all:", "--no-compile", "--constraint", pins, wheel)
    run(UV, "venv", "--python", sys.executable, server.parent)
    run(UV, "pip", "install", "--python", server / "python", "--no-build", "-c", pins, f"{wheel}[server]")
    return {"floodwall-agent": plain, "floodwall": server}


def test_the_plain_install_has_no_server_and_says_how_to_get_it(installed):
    plain = installed["floodwall-agent"]
    assert not re.search(r"fastapi|sqlalchemy|psycopg", run(plain / "pip", "freeze").stdout, re.I)
    refused = run(plain / "floodwall", "serve", check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "floodwall[server]" in refused.stderr


@pytest.mark.kernel
def test_it_serves_enrols_and_filters(installed, monkeypatch):
    monkeypatch.setattr(programs, "command", lambda name: installed[name] / name)
    rule = {"name": "flood", "match": {"dst_port": 9000}, "action": "drop"}
    with Stack({"fast": "xdp", "plain": "nftables"}) as stack:
        page = httpx.get(f"{stack.server.url}/policies/edge", trust_env=False).text
        script = re.search(r'src="(/[^"]+\.js)"', page)[1]
        assert "javascript" in httpx.get(stack.server.url + script, trust_env=False).headers["content-type"]

        stack.server.save_policy({"version": 1, "name": "edge", "hosts": {}, "rules": [rule]})
        stack.server.wait_until_applied("edge", hosts=2)
        for member, layer in zip(stack.select(), ("xdp", "nft_ingress"), strict=True):
            assert [status["layer"] for status in member.rules()] == [layer]
            frames = [frame(dst=str(member.host.ipv4), dst_port=port) for port in (9000, 9001)]
            assert Witness(member.host).passed(frames) == [False, True]
