"""Reads the calling thread's network settings, and changes them so that they can be put back."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from ..layers.base import LayerError

SYNCOOKIES = "net.ipv4.tcp_syncookies"
TCP_LOOSE = "net.netfilter.nf_conntrack_tcp_loose"


def _path(name: str, device: str = "") -> Path:
    """A device's name may hold dots, so it stands in `name` as a star."""
    return Path("/proc/sys", *(device if part == "*" else part for part in name.split(".")))


def read_numbers(name: str, device: str = "") -> list[int]:
    """None at all when this kernel lacks the setting."""
    try:
        return [int(word) for word in _path(name, device).read_text().split()]
    except FileNotFoundError:
        return []


def read_number(name: str, absent: int, device: str = "") -> int:
    return next(iter(read_numbers(name, device)), absent)


def unmet(settings: Mapping[str, int]) -> dict[str, int]:
    """The settings that are off and should be on, or the other way round."""
    return {name: value for name, value in settings.items() if bool(read_number(name, value)) != bool(value)}


class SysctlChanges:
    def __init__(self, originals: dict[str, str], remember: Callable[[dict[str, str]], None]) -> None:
        self.originals = dict(originals)
        self._remember = remember

    def ensure(self, settings: Mapping[str, int]) -> None:
        for name, value in unmet(settings).items():
            if name not in self.originals:
                # Remembered first, so that no crash leaves a change that `off` does not know of.
                self._update({**self.originals, name: str(read_number(name, value))})
            _write(name, str(value))

    def restore(self, *, keep: Collection[str] = ()) -> None:
        for name in self.originals.keys() - keep:
            if read_numbers(name):
                _write(name, self.originals[name])
            self._update({other: value for other, value in self.originals.items() if other != name})

    def _update(self, originals: dict[str, str]) -> None:
        self._remember(originals)
        self.originals = originals


def _write(name: str, value: str) -> None:
    try:
        _path(name).write_text(value)
    except OSError as error:
        raise LayerError(f"cannot set {name} to {value}: {error.strerror}") from error
