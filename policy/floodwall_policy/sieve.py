"""Narrows a walk to the rules that a packet could match, so that judging many packets is quick."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import attrgetter, xor

from .addresses import AddressSet
from .condition import NUMBER_FIELDS
from .packet import Packet
from .ranges import Ranges
from .walk import WalkRule

# Puts IPv6 addresses on the same line as IPv4's, above them.
_IPV6_BASE = 1 << 128


class Sieve:
    """For each field, a table from stretches of its values to the set of rules, as bits, that allow them."""

    def __init__(self, rules: Sequence[WalkRule]) -> None:
        self._rules = rules
        self._everything = (1 << len(rules)) - 1
        self._tables: list[tuple[Callable[[Packet], int | None], list[int], list[int]]] = []
        self._rules_in = lru_cache(maxsize=4096)(self._pick)
        for name in NUMBER_FIELDS:
            self._add(attrgetter(name), [getattr(rule.condition, name) for rule in rules])
        self._add(lambda p: p.src + _IPV6_BASE * (p.family == 6), [_line(r.condition.src) for r in rules])
        self._add(lambda p: p.dst + _IPV6_BASE * (p.family == 6), [_line(r.condition.dst) for r in rules])

    def _add(self, read: Callable[[Packet], int | None], allowed: list[Ranges | None]) -> None:
        toggles: defaultdict[int, int] = defaultdict(int)
        free = 0
        for index, ranges in enumerate(allowed):
            free |= (ranges is None) << index
            for first, last in ranges or ():
                toggles[first] ^= 1 << index
                toggles[last + 1] ^= 1 << index
        if toggles:
            edges = sorted(toggles)
            self._tables.append(
                (read, edges, list(accumulate(map(toggles.__getitem__, edges), xor, initial=free)))
            )

    def _pick(self, bits: int) -> list[WalkRule]:
        return [rule for rule, bit in zip(self._rules, reversed(f"{bits:b}"), strict=False) if bit == "1"]

    def candidates(self, packet: Packet) -> list[WalkRule]:
        """In walk order, with every rule that matches among them."""
        bits = self._everything
        for read, edges, sets in self._tables:
            value = read(packet)
            bits &= sets[0 if value is None else bisect_right(edges, value)]
        return self._rules_in(bits)


def _line(addresses: AddressSet | None) -> Ranges | None:
    if addresses is None or addresses.lists:
        return None
    return addresses.ipv4 + tuple((first + _IPV6_BASE, last + _IPV6_BASE) for first, last in addresses.ipv6)
