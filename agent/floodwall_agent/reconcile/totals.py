"""A ledger's totals, in the shapes that leave the agent."""

from collections.abc import Mapping

from floodwall_policy.wire.report import InterfaceCounters
from floodwall_policy.wire.status import CookieCounts, Count, RulePlacement, RuleStatus

from ..layers.base import Pair, RuleCounts
from .ledger import Ledger, rule_counts


def _count(pair: Pair) -> Count:
    return Count(packets=pair[0], bytes=pair[1])


def rule_status(placed: RulePlacement, ledgers: Mapping[str, Ledger]) -> RuleStatus:
    ledger = ledgers.get(placed.interface)
    row = ledger.rules.get(f"{placed.policy}/{placed.name}") if ledger else None
    counts = rule_counts(row) if row else RuleCounts()
    return RuleStatus(
        **dict(placed),
        matched=_count(counts.matched),
        dropped=_count(counts.dropped),
        would_drop=_count(counts.would_drop) if placed.state == "observing" or counts.would_drop[0] else None,
        answered=_count(counts.answered) if placed.engine or counts.answered[0] else None,
        untracked=counts.untracked or None,
        cookies=counts.cookies or (CookieCounts() if placed.engine else None),
    )


def interface_counters(name: str, ledger: Ledger) -> InterfaceCounters:
    return InterfaceCounters(
        name=name,
        **{"received": (0, 0), **ledger.traffic},
        dropped_by_layer={layer: pair for layer, pair in ledger.dropped_by_layer.items() if pair[0]},
    )
