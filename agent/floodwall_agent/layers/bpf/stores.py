"""Frozen arrays in the kernel: rulesets, their pools and the bases of lists."""

from collections.abc import Iterable
from ctypes import sizeof
from dataclasses import dataclass
from weakref import WeakValueDictionary

from floodwall_policy.address_list import ListBase

from ...kernel.libbpf import Map, MapShape, MapType
from ...kernel.libbpf.maps import INNER_MAP, MMAPABLE
from .layout import LINE_BYTES, Ruleset
from .sets import RangeSet


@dataclass(frozen=True)
class StoredList:
    store: Map
    # The line of each family's set.
    starts: tuple[int, int]


# All interfaces and layers share one copy of a base.
_lists: WeakValueDictionary[str, StoredList] = WeakValueDictionary()


def store_ruleset(ruleset: Ruleset) -> Map:
    shape = MapShape(MapType.ARRAY, 4, sizeof(ruleset), 1, MMAPABLE)
    return _frozen("fw_ruleset", shape, [memoryview(ruleset)])


def store_pool(pool: bytes) -> Map:
    return _frozen("fw_pool", _lines(len(pool) // LINE_BYTES), [pool])


def store_list(base: ListBase) -> StoredList:
    stored = _lists.get(base.digest)
    if stored is None:
        ipv4, ipv6 = RangeSet(base.ipv4), RangeSet(base.ipv6)
        pieces = (piece for family in (ipv4, ipv6) for piece in family.pieces())
        store = _frozen("fw_list", _lines(ipv4.lines + ipv6.lines), pieces)
        stored = _lists[base.digest] = StoredList(store, (0, ipv4.lines))
    return stored


def _lines(count: int) -> MapShape:
    return MapShape(MapType.ARRAY, 4, LINE_BYTES, count, MMAPABLE | INNER_MAP)


def _frozen(name: str, shape: MapShape, pieces: Iterable[bytes | memoryview]) -> Map:
    """No process can change a frozen map, so reading back its id proves its contents."""
    made = Map.create(name, shape)
    with made.memory() as memory:
        for piece in pieces:
            memory.write(piece)
    made.freeze()
    return made
