"""Finds the rules that a packet may match through maps, where many rules share a shape.

A shape is the address and port fields that a rule is looked up by. A run of rules becomes one verdict map for
each shape, which leads to the rules that hold the packet's key. The first match in the policy must win,
whichever map has it, so a rule first asks the maps behind its own whether one of their rules precedes it.

nftables can compare what a map gives only after storing it in the packet, here as its priority. That harms no
packet, since a run with several maps has no pass rule: one that has an answer is about to be dropped.
"""

from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

from floodwall_policy.addresses import Family
from floodwall_policy.plan import Step
from floodwall_policy.ranges import Range, Ranges, size

from ...kernel.nftables import Json
from .conditions import field_of
from .ruleset import Ruleset
from .syntax import ADDRESS_TYPES, RETURN, Line, assign, joined, jump, match, meta, spell

Shape = tuple[str, ...]
# One range for each field of a shape.
Key = tuple[Range, ...]


class Rendered(NamedTuple):
    lines: list[Line]
    # Whether it ends the walk for every packet that gets to it.
    final: bool


# Renders a step, less the tests of the fields that are known to hold.
Render = Callable[[Step, Collection[str]], Rendered]

# A lookup costs about as much as this many rules in a row.
_RULES_WORTH_A_MAP = 4
# Ranges are spelled out in a hash table, which is faster than a tree, up to this many keys for each.
_KEYS_FOR_A_RULE = 32
# Nested ranges repeat their rules under many keys. Past this many repeats of each, the rules stay in a row.
_MOST_REPEATS = 16


@dataclass(slots=True)
class _Entry:
    step: Step
    values: dict[str, Ranges]
    rendered: Rendered


def _passes(step: Step) -> bool:
    return step.rule.action == "pass" and step.rule.decides


@dataclass
class _Run:
    """Consecutive rules. An entry's rank is its position."""

    entries: list[_Entry] = field(default_factory=list)
    ranks: dict[Shape, list[int]] = field(default_factory=dict)
    # Maps before this one take no more rules, since a rule that they would overtake may let packets walk on.
    first_open: int = 0
    passes: bool = False

    def takes(self, shape: Shape, step: Step) -> bool:
        if self.passes or _passes(step):
            return self.ranks.keys() <= {shape}
        return shape not in self.ranks or list(self.ranks).index(shape) >= self.first_open

    def add(self, shape: Shape, entry: _Entry) -> None:
        self.ranks.setdefault(shape, []).append(len(self.entries))
        self.entries.append(entry)
        self.passes |= _passes(entry.step)
        if not entry.rendered.final:
            self.first_open = list(self.ranks).index(shape)


class Index:
    def __init__(self, ruleset: Ruleset, family: Family, render: Render) -> None:
        self._ruleset, self._family, self._render = ruleset, family, render

    def lines(self, steps: Sequence[Step]) -> list[Line]:
        values = [self._values(step) for step in steps]
        variety = Counter(name for name, _ in {item for found in values for item in found.items()})
        shapes = [_shape(found, variety) for found in values]
        popularity = Counter(shapes)
        lines: list[Line] = []
        run = _Run()
        for step, found, shape in zip(steps, values, shapes, strict=True):
            indexed = shape and popularity[shape] >= _RULES_WORTH_A_MAP
            if not (indexed and run.takes(shape, step)):
                lines += self._finish(run)
                run = _Run()
            if indexed:
                run.add(shape, _Entry(step, found, self._render(step, shape)))
            else:
                lines += self._render(step, ()).lines
        return lines + self._finish(run)

    def _values(self, step: Step) -> dict[str, Ranges]:
        condition = step.rule.condition
        sides = (("src", condition.src), ("dst", condition.dst))
        found = {name: side.ranges(self._family) for name, side in sides if side and not side.lists}
        ports = (("src_port", condition.src_port), ("dst_port", condition.dst_port))
        return found | {name: ranges for name, ranges in ports if ranges}

    def _finish(self, run: _Run) -> list[Line]:
        if len(run.entries) >= _RULES_WORTH_A_MAP * len(run.ranks):
            tables = {shape: _candidates(run.entries, shape, ranks) for shape, ranks in run.ranks.items()}
            if all(tables.values()):
                return self._lookups(run, tables)
        return [line for entry in run.entries for line in self._render(entry.step, ()).lines]

    def _lookups(self, run: _Run, tables: dict[Shape, dict[Key, tuple[int, ...]]]) -> list[Line]:
        lines: list[Line] = []
        # For each map behind the current one: its lowest rank, and how to read the rank of its match.
        rivals: list[tuple[int, Json]] = []
        for position, (shape, table) in reversed(list(enumerate(tables.items()))):
            verdicts = {ranks: jump(self._chain(run, ranks, rivals)) for ranks in set(table.values())}
            leads = self._map(shape, "verdict", {key: verdicts[ranks] for key, ranks in table.items()})
            lines.insert(0, [{"vmap": leads}])
            winners = {
                key: ranks[-1] for key, ranks in table.items() if run.entries[ranks[-1]].rendered.final
            }
            overtakers = (ranks[-1] for ranks in list(run.ranks.values())[:position])
            if winners and min(winners.values()) < max(overtakers, default=0):
                read = assign("priority", {"map": self._map(shape, "classid", winners)})
                rivals.insert(0, (min(winners.values()), read))
        return lines

    def _chain(self, run: _Run, ranks: tuple[int, ...], rivals: list[tuple[int, Json]]) -> str:
        lines: list[Line] = []
        for rank in ranks:
            precedes = match(meta("priority"), rank, "<")
            lines += [[read, precedes, RETURN] for lowest, read in rivals if lowest < rank]
            lines += run.entries[rank].rendered.lines
        return self._ruleset.chain("candidates", lines)

    def _map(self, shape: Shape, data_type: str, table: dict[Key, Any]) -> Json:
        families = [None if name.endswith("port") else self._family for name in shape]
        types = [ADDRESS_TYPES[family] if family else "inet_service" for family in families]
        elements = [[joined(list(map(spell, key, families))), value] for key, value in table.items()]
        declaration = {"type": types[0] if len(types) == 1 else types, "map": data_type}
        interval = any(key[0][0] != key[0][1] for key in table)
        return {
            "key": joined([field_of(name, self._family) for name in shape]),
            "data": self._ruleset.lookup("index", declaration, elements, interval=interval),
        }


def _shape(values: dict[str, Ranges], variety: Counter[str]) -> Shape:
    if len(values) < 2 or prod(map(size, values.values())) <= _KEYS_FOR_A_RULE:
        return tuple(values)
    return (max(values, key=variety.__getitem__),)


def _candidates(entries: list[_Entry], shape: Shape, ranks: list[int]) -> dict[Key, tuple[int, ...]]:
    """The ranks that each key meets, up to the first that ends the walk. Empty when they are too many."""
    values = {rank: [entries[rank].values[name] for name in shape] for rank in ranks}
    keys = sum(prod(map(size, fields)) for fields in values.values())
    spelled_out = keys <= _KEYS_FOR_A_RULE * len(ranks)
    found = (
        _each_key(values) if spelled_out else _each_interval({r: fields[0] for r, fields in values.items()})
    )
    table: dict[Key, tuple[int, ...]] = {}
    distinct: set[tuple[int, ...]] = set()
    allowance = _MOST_REPEATS * len(ranks)
    for key, holders in found:
        end = next((at for at, rank in enumerate(holders, 1) if entries[rank].rendered.final), None)
        met = table[key] = tuple(holders[:end])
        allowance -= 0 if met in distinct else len(met)
        distinct.add(met)
        if allowance < 0:
            return {}
    return table


def _each_key(values: dict[int, list[Ranges]]) -> Iterable[tuple[Key, list[int]]]:
    holders: defaultdict[Key, list[int]] = defaultdict(list)
    for rank, fields in values.items():
        points = ([(n, n) for first, last in ranges for n in range(first, last + 1)] for ranges in fields)
        for key in product(*points):
            holders[key].append(rank)
    return holders.items()


def _each_interval(values: dict[int, Ranges]) -> Iterator[tuple[Key, list[int]]]:
    """Cuts overlapping ranges into disjoint ones, as an interval map needs them."""
    edges: defaultdict[int, list[tuple[bool, int]]] = defaultdict(list)
    for rank, ranges in values.items():
        for first, last in ranges:
            edges[first].append((True, rank))
            edges[last + 1].append((False, rank))
    holders: list[int] = []
    for start, end in pairwise(sorted(edges)):
        for opens, rank in edges[start]:
            if opens:
                insort(holders, rank)
            else:
                holders.remove(rank)
        if holders:
            yield ((start, end - 1),), holders
