"""Where the lab finds its BPF objects and Floodwall's commands."""

import sysconfig
from pathlib import Path

from floodwall_lab.errors import LabError


def bpf_object(name: str) -> Path:
    path = Path(__file__).with_name("objects") / f"{name}.o"
    if not path.exists():
        raise LabError(f"{path} is missing: run `make setup`")
    return path


def command(name: str) -> Path:
    """One that was installed with the lab, whether or not it is on PATH."""
    return Path(sysconfig.get_path("scripts"), name)
