"""What a policy would have done to the packets of a capture."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypedDict

from .buckets import Buckets
from .matcher import Lists, judge
from .model import Policy
from .sieve import Sieve
from .walk import build_walk

if TYPE_CHECKING:
    from .captures import Captured


class RuleResult(TypedDict):
    name: str
    matched: int
    dropped: int
    would_drop: int
    answered: int


class ReplayResult(TypedDict):
    """`dropped` includes `malformed`."""

    packets: int
    dropped: int
    answered: int
    malformed: int
    rules: list[RuleResult]


def replay(policy: Policy, packets: "Iterable[Captured]", lists: Lists) -> ReplayResult:
    """Rate limits run on the capture's clock. Rules that have expired by today take no part."""
    sieve, buckets = Sieve(build_walk([policy], datetime.now(UTC))), Buckets()
    results = {
        rule.name: RuleResult(name=rule.name, matched=0, dropped=0, would_drop=0, answered=0)
        for rule in policy.rules
    }
    unparsed: Counter[str] = Counter()
    count = 0
    for time, packet in packets:
        count += 1
        if isinstance(packet, str):
            unparsed[packet] += 1
        elif candidates := sieve.candidates(packet):
            # Time steps back in real captures, and must not take tokens out of a bucket.
            if time > buckets.now:
                buckets.now = time
            outcome = judge(candidates, packet, lists, buckets.over_limit)
            for rule in outcome.matched:
                results[rule.name]["matched"] += 1
            for rule in outcome.would_drop:
                results[rule.name]["would_drop"] += 1
            if outcome.rule and outcome.verdict != "pass":
                results[outcome.rule.name]["dropped" if outcome.verdict == "drop" else "answered"] += 1
    rules = list(results.values())
    return ReplayResult(
        packets=count,
        dropped=unparsed["malformed"] + sum(rule["dropped"] for rule in rules),
        answered=sum(rule["answered"] for rule in rules),
        malformed=unparsed["malformed"],
        rules=rules,
    )
