"""The rulesets that a loaded classifier runs, and the stores that they refer to.

A write to a map of maps returns only when no packet can still be using the value that it replaced.
"""

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from floodwall_policy.address_list import AddressList

from ...kernel.libbpf import Map
from .compiler import Compiled
from .layout import MAX_STORES, Ruleset
from .stores import StoredList, store_list, store_pool, store_ruleset

_IN_FORCE, _JOINED = 0, 1


@dataclass(frozen=True, slots=True)
class Generation:
    """One ruleset in the kernel. `stores` has the id of the map that it needs in each place."""

    ruleset: Map
    stores: dict[int, int]
    # Held so that the next generation finds them in the kernel.
    lists: tuple[StoredList, ...]


def _id_at(holder: Map, place: int) -> int | None:
    found = holder.lookup(place)
    return None if found is None else int.from_bytes(found, sys.byteorder)


def _stores_of(ruleset: Ruleset) -> set[int]:
    return {ruleset.pool, *(entry.store for entry in ruleset.lists[0][: ruleset.list_count])}


class Rulesets:
    def __init__(self, maps: Mapping[str, Map]) -> None:
        self._rulesets, self._stores = maps["fw_rulesets"], maps["fw_stores"]

    def running(self) -> list[Ruleset]:
        """Copies, read back from the kernel."""
        ids = (_id_at(self._rulesets, place) for place in (_IN_FORCE, _JOINED))
        return [Ruleset.from_buffer_copy(Map.by_id(found).lookup(0) or b"") for found in ids if found]

    def build(
        self, compiled: Compiled, lists: Mapping[str, AddressList], running: list[Ruleset]
    ) -> Generation:
        """Put all in the kernel, where no packet meets it yet."""
        held = self._sweep({place for ruleset in running for place in _stores_of(ruleset)})
        stores: dict[int, int] = {}

        def place_of(store: Map) -> int:
            if store.id not in held:
                held[store.id] = min(set(range(MAX_STORES)) - set(held.values()))
                self._stores.update(held[store.id], store.fd)
            stores[held[store.id]] = store.id
            return held[store.id]

        ruleset = compiled.ruleset
        ruleset.pool = place_of(store_pool(compiled.pool))
        bases = tuple(store_list(lists[name].base) for name in compiled.lists)
        for number, base in enumerate(bases):
            for entries, start in zip(ruleset.lists, base.starts, strict=True):
                entries[number].store, entries[number].base = place_of(base.store), start
        return Generation(store_ruleset(ruleset), stores, bases)

    def join(self, generation: Generation) -> None:
        self._rulesets.update(_JOINED, generation.ruleset.fd)

    def switch(self, generation: Generation) -> None:
        self._rulesets.update(_IN_FORCE, generation.ruleset.fd)

    def settle(self, generation: Generation | None = None) -> None:
        """Leave only the ruleset in force and its stores. Naming it spares reading it back."""
        self._rulesets.delete(_JOINED)
        self._sweep(generation.stores if generation else {p for r in self.running() for p in _stores_of(r)})

    def _sweep(self, kept: Collection[int]) -> dict[int, int]:
        """Free the other places, and give the places of the maps that stay, by id."""
        held = {}
        for place in range(MAX_STORES):
            found = _id_at(self._stores, place)
            if found and place in kept:
                held[found] = place
            elif found:
                self._stores.delete(place)
        return held

    @property
    def in_force(self) -> int | None:
        return _id_at(self._rulesets, _IN_FORCE)

    @property
    def joined(self) -> int | None:
        return _id_at(self._rulesets, _JOINED)

    def holds(self, generation: Generation) -> bool:
        return self.in_force == generation.ruleset.id and all(
            _id_at(self._stores, place) == wanted for place, wanted in generation.stores.items()
        )
