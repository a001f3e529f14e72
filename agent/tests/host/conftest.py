import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from agent_support.command import AgentCommand
from agent_support.inprocess import InProcessAgent
from agent_support.machine import Machine


@pytest.fixture
def machine(request):
    with Machine(**getattr(request, "param", {})) as made:
        yield made


@pytest.fixture
def agent(machine, tmp_path):
    """Not started yet."""
    with machine.inside(), closing(InProcessAgent(machine, tmp_path)) as made:
        yield made


@pytest.fixture
def command(machine, tmp_path):
    with closing(AgentCommand(machine, tmp_path)) as made:
        yield made


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a file system of 256 kB, in a mount namespace that ends with the test."""
    script = 'mount -t tmpfs -o size=256k tmpfs "$0" && echo && read -r _'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, tmp_path], **pipes) as holder:
        assert holder.stdout.readline()
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")
