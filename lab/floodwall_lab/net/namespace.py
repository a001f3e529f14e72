"""A network namespace with no name, which the kernel removes when its last user is gone."""

from __future__ import annotations

import ctypes
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from floodwall_lab import processes
from floodwall_lab.errors import LabError
from floodwall_lab.processes import Command

CLONE_NEWNET = 0x40000000
COMMAND_SECONDS = 240
_libc = ctypes.CDLL(None, use_errno=True)

# sysfs shows the devices of the namespace that mounted it, so each command mounts its own, privately.
_WITH_OWN_SYSFS = ("unshare", "--mount", "sh", "-c", 'mount -t sysfs sysfs /sys && exec "$@"', "sh")


def _check(result: int, action: str) -> None:
    if result != 0:
        raise LabError(f"cannot {action}: {os.strerror(ctypes.get_errno())} (the lab needs root)")


def _open_current() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextmanager
def _returning() -> Iterator[None]:
    origin = _open_current()
    try:
        yield
    finally:
        moved = os.fstat(origin).st_ino != Path("/proc/thread-self/ns/net").stat().st_ino
        result = _libc.setns(origin, CLONE_NEWNET) if moved else 0
        os.close(origin)
        _check(result, "leave a network namespace")


class Namespace:
    def __init__(self) -> None:
        with _returning():
            _check(_libc.unshare(CLONE_NEWNET), "make a network namespace")
            self._fd = _open_current()
        self._children: list[subprocess.Popen[Any]] = []
        self.ip("link set lo up")

    @property
    def path(self) -> str:
        """What `nsenter --net=` and `ip link ... netns` take."""
        return f"/proc/{os.getpid()}/fd/{self._fd}"

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Move the calling thread in. Sockets, threads and children made there stay there.

        /proc/sys/net and /proc/thread-self/net follow the thread; /sys/class/net and /proc/net do not.
        """
        with _returning():
            _check(_libc.setns(self._fd, CLONE_NEWNET), "enter a network namespace")
            yield

    def socket(
        self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM, protocol: int = 0
    ) -> socket.socket:
        with self.inside():
            return socket.socket(family, kind, protocol)

    def spawn(self, *command: str | os.PathLike[str], **options: Any) -> subprocess.Popen[Any]:
        """Start a command, with `subprocess.Popen`'s options. It ends with the namespace, or this process."""
        child = processes.spawn([*_WITH_OWN_SYSFS, *command], within=self.inside(), **options)
        self._children = [*(other for other in self._children if other.poll() is None), child]
        return child

    def run(
        self, *command: str | os.PathLike[str], check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run a command to its end, with `subprocess.run`'s options, and capture its output as text."""
        return self._run([*_WITH_OWN_SYSFS, *command], " ".join(map(str, command)), check, options)

    def _run(
        self, command: Command, label: str, check: bool, options: dict[str, Any]
    ) -> subprocess.CompletedProcess[str]:
        options = {"timeout": COMMAND_SECONDS, **options}
        with self.inside():
            done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        if check and done.returncode != 0:
            raise LabError(f"{label} failed: {done.stderr.strip() or done.stdout.strip()}")
        return done

    def ip(self, *lines: str) -> str:
        return self._run(["ip", "-batch", "-"], "ip", True, {"input": "\n".join(lines) + "\n"}).stdout

    def nft(self, script: str) -> str:
        return self._run(["nft", "-f", "-"], "nft", True, {"input": script + "\n"}).stdout

    def ethtool(self, *arguments: str) -> str:
        return self._run(["ethtool", *arguments], "ethtool", True, {}).stdout

    def sysctl(self, name: str, value: object = None) -> str:
        """Read a `net.` setting, after writing `value` when there is one."""
        if not name.startswith("net."):
            raise LabError(f"{name} does not belong to a network namespace")
        setting = Path("/proc/sys", *name.split("."))
        with self.inside():
            if value is not None:
                setting.write_text(str(value))
            return setting.read_text().strip()

    def close(self) -> None:
        for child in self._children:
            processes.stop(child)
        self._children = []
        if self._fd >= 0:
            os.close(self._fd)
            self._fd = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
