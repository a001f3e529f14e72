"""Counters, and the names that tie their slots to rules. Both live in the kernel, for the next agent too."""

from collections.abc import Iterable, Mapping
from ctypes import sizeof
from itertools import chain

import numpy as np

from ...kernel.libbpf import Map, possible_cpus
from .. import base
from .layout import MAX_SLOTS, NAME_BYTES, Control, Rule, RuleCounts, Ruleset, Totals, Verdict

_WORDS = sizeof(RuleCounts) // 8
_COUNTED_WORDS = RuleCounts.counted.offset // 8


def slots_of(rulesets: Iterable[Ruleset]) -> set[int]:
    tables = (np.frombuffer(ruleset.rules, np.dtype(Rule)) for ruleset in rulesets)
    return {slot for rules in tables for slot in rules["slot"][rules["kinds"] != 0].tolist()}


class Counters:
    def __init__(self, maps: Mapping[str, Map], control: Control) -> None:
        self._totals, self._counts, self._names = (
            maps[f"fw_{name}_v1"] for name in ("totals", "counts", "names")
        )
        self._control = control
        self._naming: int | None = None
        self._keys: list[str] = []
        # The last reading, so that only the rules that have counted since are converted again.
        self._rows = np.zeros((0, _COUNTED_WORDS), np.uint64)
        self._rules: dict[str, base.RuleCounts] = {}

    def _keys_by_slot(self) -> list[str]:
        if self._naming != self._control.naming:
            self._naming = self._control.naming
            with self._names.memory() as names:
                found = np.frombuffer(names[: self._control.slots * NAME_BYTES], f"S{NAME_BYTES}").tolist()
            self._keys = [name.decode() for name in found]
            self._rows, self._rules = np.zeros((len(found), _COUNTED_WORDS), np.uint64), {}
        return self._keys

    def assign(self, keys: Iterable[str], busy: set[int] | None) -> dict[str, int]:
        """A slot for each key. `busy` are those that running rulesets count in, and None stands for all."""
        named = self._keys_by_slot()
        known = {key: slot for slot, key in enumerate(named)}
        slots = {key: known.get(key, -1) for key in keys}
        newcomers = [key for key, slot in slots.items() if slot < 0]
        if not newcomers:
            return slots
        retired = [slot for slot, key in enumerate(named) if key not in slots]
        idle = [] if busy is None else [slot for slot in retired if slot not in busy]
        free = chain(idle, range(len(named), MAX_SLOTS), sorted(set(retired).difference(idle)))
        zeros = bytes(sizeof(RuleCounts) * possible_cpus())
        with self._names.memory() as names:
            for key, slot in zip(newcomers, free, strict=False):
                if slot < len(named):
                    self._counts.update(slot, zeros)
                names[slot * NAME_BYTES : (slot + 1) * NAME_BYTES] = key.encode().ljust(NAME_BYTES, b"\0")
                slots[key] = slot
        self._control.slots = max(len(named), max(slots.values()) + 1)
        self._control.naming += 1
        return slots

    def read(self) -> base.LayerCounts:
        # The rules first, so that none is ever ahead of the totals.
        rules = self._read_rules()
        by_cpu = np.frombuffer(self._totals.lookup(0) or b"", np.uint64).reshape(possible_cpus(), -1)
        totals = Totals.from_buffer_copy(by_cpu.sum(axis=0).tobytes())
        verdicts = [(count.packets, count.bytes) for count in totals.verdicts]
        return base.LayerCounts(
            epoch=f"{self._control.epoch:016x}",
            received=(sum(packets for packets, _ in verdicts), sum(size for _, size in verdicts)),
            dropped=verdicts[Verdict.DROPPED],
            answered=verdicts[Verdict.ANSWERED],
            malformed=(totals.malformed.packets, totals.malformed.bytes),
            failsafe=(totals.failsafe.packets, totals.failsafe.bytes),
            rules=rules,
        )

    def _read_rules(self) -> dict[str, base.RuleCounts]:
        keys = self._keys_by_slot()
        if not keys:
            return {}
        by_cpu = np.frombuffer(self._counts.first_values(len(keys)), np.uint64).reshape(len(keys), -1, _WORDS)
        rows = by_cpu.sum(axis=1)[:, :_COUNTED_WORDS]
        changed = np.flatnonzero((rows != self._rows).any(axis=1))
        self._rows = rows
        for slot, row in zip(changed.tolist(), rows[changed].tolist(), strict=True):
            self._rules[keys[slot]] = base.RuleCounts(
                (row[0], row[1]), (row[2], row[3]), (row[4], row[5]), (row[6], row[7]), row[8]
            )
        return self._rules.copy()
