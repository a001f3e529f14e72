"""Keeps one attack's suggestions current and, where it may, makes rules of them."""

import json
from collections import Counter
from collections.abc import Collection, Sequence, Set
from dataclasses import replace
from functools import lru_cache

from ..addressing.ranges import contains
from ..captures.samples import Seen, total_weight
from ..language.condition import TCP, UDP
from ..language.errors import DocumentError, validate
from ..language.model import Rule
from ..wire.attack import MOST_OWN_RULES, Attack, OwnRule, Suggestion
from ..wire.defence import Automation, Defence
from .excess import Excess
from .harm import as_flood, worst_harm
from .services import Services
from .spread import FEWEST_SAMPLES
from .suggest import met_by, suggest

_MOST_LIVE_RULES = 32
# What gets through is worth a rule above this rate, and above this share of its vector.
_LEAK_PPS, _LEAK_SHARE = 50, 0.003
_FRESH_SECONDS = 30
# A vector that is away for less than this keeps its suggestions, so that they outlast a pulse.
_PAUSE_SECONDS = 10
_COVERAGE_LOSS = 0.1

REMOVED = "a person removed it"
_CUT_CONVERSATIONS = "it dropped established traffic"


@lru_cache(maxsize=512)
def _parsed(text: str) -> Rule | None:
    try:
        return validate(Rule, json.loads(text))
    except DocumentError:
        return None


def _met(document: dict[str, object], samples: Sequence[Seen]) -> list[Seen]:
    """A rule from a later release, or one that needs a list, is taken to meet nothing."""
    rule = _parsed(json.dumps(document))
    return met_by(rule, samples) if rule and not rule.lists else []


def _end(rule: OwnRule, now: float, why: str) -> None:
    rule.ended_at, rule.ending = now, why


class Mitigator:
    def __init__(self, attack: Attack) -> None:
        self._attack = attack
        self._suggested_at, self._coverage = 0.0, 0.0
        self._listeners: Set[tuple[int, int]] | None = None
        # The rules that people have removed during this attack, whoever made them.
        self._removed: list[dict[str, object]] = []
        self._seen_at: dict[str, float] = {}

    def obey(self, defence: Defence, now: float) -> None:
        self._removed = [removal.rule for removal in defence.removed if removal.attack == self._attack.id]
        for own in self._attack.live_rules:
            if any(
                (r.get("name"), r.get("match")) == (own.rule["name"], own.rule["match"])
                for r in self._removed
            ):
                _end(own, now, REMOVED)
            elif defence.automatic is None:
                _end(own, now, "automatic mitigation was switched off")
            elif own.mode != defence.automatic.mode:
                _end(own, now, f"automatic mitigation was set to {defence.automatic.mode}")

    def end_all(self, now: float, why: str) -> None:
        for own in self._attack.live_rules:
            _end(own, now, why)

    def review(
        self,
        found: Sequence[Excess],
        traffic: Sequence[Seen],
        listeners: Set[tuple[int, int]],
        now: float,
        idle: float,
    ) -> None:
        """End the rules that hurt, and those whose part of the attack has gone."""
        flood = as_flood(sample for excess in found for sample in excess.samples)
        sampled = Counter(excess.vector for excess in found for _ in excess.samples)
        self._seen_at |= {vector: now for vector, count in sampled.items() if count >= FEWEST_SAMPLES}
        cut = [s for s in traffic if s.stopped and s.packet.state == "established" and s.packet.dst_port]
        arrived = listeners - self._listeners if self._listeners is not None else ()
        if arrived:
            self._suggested_at = 0
        self._listeners = listeners
        for own in self._attack.live_rules:
            if _met(own.rule, flood):
                own.used_at = now
            if own.mode == "enforce" and own.remedy != "cookies" and _met(own.rule, cut):
                _end(own, now, _CUT_CONVERSATIONS)
            elif own.remedy == "closed_ports" and (port := _closed_by(own, arrived)) is not None:
                _end(own, now, f"a service now listens on port {port}")
            elif now - own.used_at >= idle:
                _end(own, now, "its part of the attack has gone")

    def leaks(self, found: Sequence[Excess], standing: Sequence[OwnRule]) -> list[Excess]:
        """What gets through, less what a rule that has just been made is about to stop."""
        leaks = []
        for excess in found:
            passing = excess.passing
            if excess.hostile_share * total_weight(passing) <= max(
                _LEAK_PPS, _LEAK_SHARE * total_weight(excess.samples)
            ):
                continue
            flood = as_flood(passing)
            met = {s.position for own in standing if own.mode == "enforce" for s in _met(own.rule, flood)}
            rest = [sample for sample in passing if sample.position not in met]
            # Once the flood is stopped, what passes is the service's real traffic, which has its swings.
            if total_weight(rest) > (2 if len(passing) < len(excess.samples) else 1) * excess.usual_pps:
                leaks.append(replace(excess, samples=rest))
        return leaks if sum(len(leak.samples) for leak in leaks) >= FEWEST_SAMPLES else []

    def _is_paused(self, suggestion: Suggestion, now: float) -> bool:
        return 0 < now - self._seen_at.get(suggestion.vector, now) < _PAUSE_SECONDS

    def is_outdated(self, leaks: Sequence[Excess], now: float) -> bool:
        """Suggestions stay as they are while they fit, so that they hold still under an operator's hand."""
        flood = as_flood(sample for leak in leaks for sample in leak.samples)
        parts = [
            _met(each.rule, flood) for each in self._attack.suggestions if not self._is_paused(each, now)
        ]
        is_old = not 0 <= now - self._suggested_at < (_FRESH_SECONDS if parts else 2)
        return is_old or not all(parts) or _share(parts, flood) < self._coverage - _COVERAGE_LOSS

    def reconsider_cautions(self) -> None:
        if any(suggestion.caution for suggestion in self._attack.suggestions):
            self._suggested_at = 0

    def forget_suggestions(self) -> None:
        self._attack.suggestions, self._suggested_at = [], 0

    def keep_only_paused(self, now: float) -> None:
        paused = [each for each in self._attack.suggestions if self._is_paused(each, now)]
        self._attack.suggestions, self._suggested_at = paused, 0

    def advise(self, leaks: Sequence[Excess], services: Services, taken: Collection[str], now: float) -> None:
        attack = self._attack
        closed = sum(own.remedy == "closed_ports" for own in attack.rules)
        observed = {own.rule["name"] for own in attack.live_rules if own.mode == "observe"}
        names = {*taken, *(own.rule["name"] for own in attack.rules)} - observed
        fresh = suggest(leaks, services, taken=names, moving=closed > 0)
        names |= {each.rule["name"] for each in fresh}
        paused = [e for e in attack.suggestions if self._is_paused(e, now) and e.rule["name"] not in names]
        attack.suggestions = paused + fresh
        flood = as_flood(sample for leak in leaks for sample in leak.samples)
        parts = [_met(suggestion.rule, flood) for suggestion in fresh]
        self._suggested_at, self._coverage = now, _share(parts, flood)
        for suggestion, met in zip(fresh, parts, strict=True):
            suggestion.caution = self._was_taken_back(suggestion, met) or suggestion.caution

    def _was_taken_back(self, suggestion: Suggestion, met: list[Seen]) -> str | None:
        ended = [own for own in self._attack.rules if own.ending == REMOVED]
        if any(
            2 * len(_met(rule, met)) > len(met) for rule in (*self._removed, *(own.rule for own in ended))
        ):
            return "a person has removed a rule for this traffic"
        cutting = (own for own in self._attack.rules if own.ending == _CUT_CONVERSATIONS)
        if any(own.rule["match"] == suggestion.rule["match"] for own in cutting):
            return "such a rule has dropped established traffic"
        return None

    def act(self, leaks: Sequence[Excess], services: Services, automation: Automation, now: float) -> None:
        attack, flood = self._attack, [sample for leak in leaks for sample in leak.samples]
        for suggestion in attack.suggestions[:]:
            live = attack.live_rules
            namesake = next((own for own in live if own.rule["name"] == suggestion.rule["name"]), None)
            is_made = namesake and namesake.rule == suggestion.rule
            if suggestion.caution or is_made or self._is_paused(suggestion, now):
                continue
            if len(live) >= _MOST_LIVE_RULES or len(attack.rules) >= MOST_OWN_RULES:
                suggestion.caution = "the host has made as many rules as it may for one attack"
                continue
            harm = suggestion.harm
            if harm and harm.share <= automation.max_harm:
                together = [validate(Rule, each.rule) for each in (*live, suggestion)]
                harm = worst_harm(together, flood, services.normal)
            if harm and harm.share > automation.max_harm:
                continue
            if namesake:
                _end(namesake, now, "the attack changed")
            attack.rules.append(OwnRule(**dict(suggestion), mode=automation.mode, since=now, used_at=now))
            if automation.mode == "enforce":
                attack.suggestions.remove(suggestion)
                self._coverage = 0


def _share(parts: Sequence[Sequence[Seen]], flood: Sequence[Seen]) -> float:
    return total_weight({s.position: s for part in parts for s in part}.values()) / total_weight(flood)


def _closed_by(own: OwnRule, listeners: Collection[tuple[int, int]]) -> int | None:
    for protocol, port in listeners:
        rule = validate(Rule, own.rule)
        condition, spared = rule.match.condition, rule.except_ and rule.except_.condition.dst_port
        if protocol == (TCP if own.vector == "syn" else UDP) and not contains(spared or (), port):
            if condition.dst_port is None or contains(condition.dst_port, port):
                return port
    return None
