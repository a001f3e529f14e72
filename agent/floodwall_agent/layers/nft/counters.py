"""The names of the counters, and what they add up to. Their names are how a new process adopts them."""

from collections.abc import Iterable, Mapping
from typing import Literal

from ..base import LayerCounts, Pair, RuleCounts

PASSED, DROPPED, MALFORMED, FAILSAFE = "passed", "dropped", "malformed", "failsafe"
TOTALS = (PASSED, DROPPED, MALFORMED, FAILSAFE)
# The rest of this counter's name is random, and tells one life of the table from the next.
EPOCH = "epoch/"
_RULE = "rule/"

# A matched packet goes to exactly one of its rule's counters, so it costs one increment.
Fate = Literal["dropped", "would-drop", "spared", "untracked"]

_NOTHING = (0, 0)


def rule_counter(key: str, fate: Fate) -> str:
    return f"{_RULE}{key}/{fate}"


def rule_of(counter: str) -> str | None:
    return counter[len(_RULE) : counter.rindex("/")] if counter.startswith(_RULE) else None


def epoch_of(counters: Iterable[str]) -> str | None:
    return next((name for name in counters if name.startswith(EPOCH)), None)


def _add(left: Pair, right: Pair) -> Pair:
    return left[0] + right[0], left[1] + right[1]


def add_up(epoch: str, tables: Iterable[Mapping[str, Pair]]) -> LayerCounts:
    counts = LayerCounts(epoch)
    for counters in tables:
        passed, dropped, malformed, failsafe = (counters.get(name, _NOTHING) for name in TOTALS)
        counts.received = _add(counts.received, _add(passed, dropped))
        counts.dropped = _add(counts.dropped, dropped)
        counts.malformed = _add(counts.malformed, malformed)
        counts.failsafe = _add(counts.failsafe, failsafe)
        for name, pair in counters.items():
            if pair[0] and (key := rule_of(name)):
                before = counts.rules.get(key, RuleCounts())
                counts.rules[key] = RuleCounts(
                    matched=_add(before.matched, pair),
                    dropped=_add(before.dropped, pair if name.endswith("/dropped") else _NOTHING),
                    would_drop=_add(before.would_drop, pair if name.endswith("/would-drop") else _NOTHING),
                    untracked=before.untracked + (pair[0] if name.endswith("/untracked") else 0),
                )
    return counts
