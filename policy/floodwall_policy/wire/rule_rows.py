"""Rules' counters as a report carries them: a text that names the rules, and a matrix of numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from ..language.model import LAYERS, LayerName
from ..language.values import NAME_PATTERN
from .counters import ROW_WIDTH, CookieCounts

_NAME = NAME_PATTERN.strip("^$")
_LINE = re.compile(rf"({_NAME}/{_NAME}/[^ \x00]{{1,64}}) (\w*)")
_LAYERS: dict[str, LayerName] = {layer: layer for layer in LAYERS}
COUNT = np.dtype("<i8")
# What a rule matched and dropped. Most rules count nothing else.
COMMON_COLUMNS = 4


class RuleRow(NamedTuple):
    layer: LayerName | None
    # It may end early, where the rest of it is zero.
    counts: Sequence[int]
    cookies: CookieCounts | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    """Which rule each row is for, as `policy/name/interface`. Hosts with the same rules share one."""

    keys: tuple[str, ...]
    layers: tuple[LayerName | None, ...]

    # Nothing else holds a new one until its report has been counted.
    @classmethod
    @lru_cache(maxsize=4)
    def of(cls, text: str) -> "Layout":
        lines = [_LINE.fullmatch(line) for line in text.split("\n")] if text else []
        layers = {line[1]: _LAYERS.get(line[2]) for line in lines if line}
        if len(layers) < len(lines):
            raise ValueError("each line must name another rule, as `POLICY/NAME/INTERFACE LAYER`")
        return cls(tuple(layers), tuple(layers.values()))

    @cached_property
    def rules(self) -> list[str]:
        """Each row's `policy/name`."""
        return ["/".join(key.split("/")[:2]) for key in self.keys]


# A layout is read once for as long as anything holds it, however many different ones a fleet has.
_in_use: WeakValueDictionary[str, Layout] = WeakValueDictionary()


class RuleRows(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    names: str = ""
    # Rows of equal length, of little-endian 64-bit numbers.
    counts: bytes = b""
    # Each is the fields of a CookieCounts.
    cookies: dict[str, dict[str, Any]] = {}

    @classmethod
    def of(cls, rules: Mapping[str, RuleRow]) -> "RuleRows":
        is_wide = any(any(rule.counts[COMMON_COLUMNS:]) for rule in rules.values())
        width, zeros = ROW_WIDTH if is_wide else COMMON_COLUMNS, (0,) * ROW_WIDTH
        return cls(
            "\n".join(f"{key} {rule.layer or ''}" for key, rule in rules.items()),
            np.array([(*rule.counts, *zeros)[:width] for rule in rules.values()], COUNT).tobytes(),
            {key: rule.cookies.model_dump() for key, rule in rules.items() if rule.cookies},
        )

    @property
    def layout(self) -> Layout:
        return _in_use.get(self.names) or _in_use.setdefault(self.names, Layout.of(self.names))

    def __post_init__(self) -> None:
        rows = len(self.layout.keys)
        if (len(self.counts) % (COUNT.itemsize * rows) or not self.counts) if rows else self.counts:
            raise ValueError("the counts are not a row for each name")
        if not self.counts[COUNT.itemsize - 1 :: COUNT.itemsize].isascii():
            raise ValueError("a count is below zero")
        for key, fields in self.cookies.items():
            self.cookies[key] = CookieCounts.model_validate(fields).model_dump()

    def unpacked(self) -> dict[str, RuleRow]:
        """With every counter that this release knows."""
        layout, zeros = self.layout, [0] * ROW_WIDTH
        rows = np.frombuffer(self.counts, COUNT).reshape(len(layout.keys), -1).tolist() if self.counts else ()
        cookies = {key: CookieCounts(**fields) for key, fields in self.cookies.items()}
        return {
            key: RuleRow(layer, (row + zeros)[:ROW_WIDTH], cookies.get(key))
            for key, layer, row in zip(layout.keys, layout.layers, rows, strict=True)
        }
