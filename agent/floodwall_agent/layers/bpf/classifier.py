"""One loaded copy of the classifier, with its maps."""

import secrets
from collections.abc import Mapping
from functools import cache, cached_property
from hashlib import blake2b
from typing import NamedTuple

from ...cookies.setup import CookieSetup
from ...kernel.libbpf import Map, MapShape, MapType, Program, load_object, object_path
from ..base import Interface
from .counters import Counters
from .layout import Control
from .rulesets import Rulesets
from .sampling import Sampler, quota_bits

_PLAIN = "classifier"
_BUILD_MAP = "fw_build"
_DIGEST_BYTES = 16
_NO_ENGINE = bytes(_DIGEST_BYTES)
# Counters and buckets. Their names change with their layout, so any release can take them over.
_LASTING_MAPS = frozenset(
    f"fw_{name}_v1" for name in ("control", "totals", "counts", "names", "limits", "buckets")
)


class Build(NamedTuple):
    """Digests of the classifier's code, and of the cookie engine in it with the maps that it was given."""

    code: bytes
    engine: bytes

    @classmethod
    def wanted(cls, cookies: CookieSetup | None) -> "Build":
        if cookies is None:
            return cls(_object_digest(_PLAIN), _NO_ENGINE)
        ids = sorted((name, shared.id) for name, shared in cookies.maps.items())
        return cls(_object_digest(_PLAIN), _digest(_object_digest(cookies.classifier) + repr(ids).encode()))


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_DIGEST_BYTES).digest()


@cache
def _object_digest(name: str) -> bytes:
    return _digest(object_path(name).read_bytes())


class Classifier:
    """All that it knows it reads from the program's maps, so it can stand for one that any process loaded."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._maps = {name: found for name, found in program.maps().items() if name.startswith("fw_")}
        recorded = self._maps[_BUILD_MAP].lookup(0) if _BUILD_MAP in self._maps else None
        self._build = recorded and Build(recorded[:_DIGEST_BYTES], recorded[_DIGEST_BYTES:])

    @classmethod
    def load(
        cls, name: str, interface: Interface, cookies: CookieSetup | None, earlier: "Classifier | None"
    ) -> "Classifier":
        """It shares the counters of `earlier`, and also its rulesets when their code is the same."""
        shared = earlier._heritage() if earlier else {}
        path = object_path(cookies.classifier if cookies else _PLAIN)
        loaded = load_object(path, programs=[name], reuse={**shared, **(cookies.maps if cookies else {})})
        program = loaded.programs[name]
        build = Map.create(_BUILD_MAP, MapShape(MapType.ARRAY, 4, 2 * _DIGEST_BYTES, 1))
        build.update(0, b"".join(Build.wanted(cookies)))
        for kept in (build, loaded.maps["fw_names_v1"]):
            program.bind(kept)
        made = cls(program)
        control = made._control
        if "fw_control_v1" not in shared:
            control.seed, control.epoch = secrets.randbits(64), secrets.randbits(64)
        control.ethernet, control.quota_bits = interface.ethernet, quota_bits()
        return made

    def _heritage(self) -> Mapping[str, Map]:
        if self.is_current:
            return self._maps
        return {name: self._maps[name] for name in _LASTING_MAPS} if self.has_counters else {}

    @property
    def is_current(self) -> bool:
        """Whether it is this release's code. The rulesets of any other are not ours to read."""
        return bool(self._build and self._build.code == Build.wanted(None).code)

    @property
    def has_counters(self) -> bool:
        return self._maps.keys() >= _LASTING_MAPS

    def serves(self, cookies: CookieSetup | None) -> bool:
        """An engine that is no longer needed stays, since some drivers reset the NIC to change a program."""
        return self.is_current and (cookies is None or self._build == Build.wanted(cookies))

    @cached_property
    def _control(self) -> Control:
        return Control.from_buffer(self._maps["fw_control_v1"].memory())

    @cached_property
    def rulesets(self) -> Rulesets:
        return Rulesets(self._maps)

    @cached_property
    def counters(self) -> Counters:
        return Counters(self._maps, self._control)

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self._maps, self._control)
