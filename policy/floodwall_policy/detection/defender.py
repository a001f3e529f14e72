"""A host's defence: it learns what is usual, opens and ends attacks, and says which rules should be in force.

It reads no clock and touches no kernel. The agent hands it windows of samples.
"""

import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from ..addressing.addresses import parse_span
from ..captures.samples import SampledFrame, Seen, parse_samples, total_weight
from ..wire.attack import Attack, AttackStored, OwnRule
from ..wire.defence import Defence
from .account import Account, on_the_wire, port_of
from .excess import Detector, Excess, Limits
from .explanations import is_real_inbound, is_real_outbound
from .learning import CalmWindow, Learner
from .mitigator import Mitigator
from .profile import Lesson, Profile
from .services import Services
from .spread import overlap
from .surroundings import Surroundings, refusals_in
from .vectors import suspected_of, title_of

# A burst that is shorter is no attack.
_CONFIRMING_SECONDS = 0.45
# After a change, this long shows whether it worked.
_WATCHFUL_SECONDS = 1.5
_MOMENT_SECONDS = 30
_SAME_WAVE_SECONDS = 60
_MOST_OPEN, _MOST_UNSTORED = 16, 20
_FULL_LINK = 0.9
_RISE = 1.3


@dataclass(frozen=True, slots=True)
class Window:
    """The frames' weights are in packets, and `end` is on the wall clock."""

    end: float
    seconds: float
    frames: Sequence[SampledFrame]
    host: Surroundings = field(default_factory=Surroundings)
    # The bits a second on the interface that is nearest to its speed, and that speed if it is known.
    link: tuple[float, float | None] = (0, None)


class _Sighting(NamedTuple):
    found: list[Excess]
    end: float
    seconds: float


@dataclass(eq=False)
class _Open:
    account: Account
    mitigator: Mitigator
    # What would become usual, were it called normal.
    strongest: list[Seen] = field(default_factory=list)
    moment_at: float = 0


class Defender:
    def __init__(
        self,
        profile: Profile,
        accounts: Sequence[Account] = (),
        tell: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.profile, self._tell = profile, tell
        self._learner = Learner(profile)
        self._open = [_Open(a, Mitigator(a.attack)) for a in accounts if a.attack.ended_at is None]
        self._ended = [account for account in accounts if account.attack.ended_at is not None]
        # By direction, the windows in a row that have shown an excess which belongs to no attack yet.
        self._unconfirmed: dict[bool, list[_Sighting]] = {False: [], True: []}
        self._defence, self._limits = Defence(), Limits(Defence().thresholds)
        self._taken_names: Collection[str] = ()
        self._received: list[Seen] = []
        self._refusals_pps = self._watchful_until = 0.0
        self._is_calm = True

    @property
    def accounts(self) -> list[Account]:
        """The open attacks, and those whose end the server has yet to store."""
        return [*(each.account for each in self._open), *self._ended]

    @property
    def own_rules(self) -> list[OwnRule]:
        return [own for each in self._open for own in each.account.attack.live_rules]

    def is_watchful(self, now: float) -> bool:
        """Whether it wants its next window soon."""
        return bool(self._unconfirmed[False]) or 0 < self._watchful_until - now <= _WATCHFUL_SECONDS

    def obey(self, defence: Defence, taken_names: Collection[str], now: float) -> bool:
        """`taken_names` are those of rules that people have enforced. It tells if the profile rose."""
        if (defence.thresholds, defence.by_address) != (self._defence.thresholds, self._defence.by_address):
            self._limits = Limits(defence.thresholds, defence.by_address)
        is_new = (defence.automatic, defence.removed) != (self._defence.automatic, self._defence.removed)
        self._defence, self._taken_names = defence, taken_names
        has_risen = False
        for each in self._open[:]:
            each.mitigator.obey(defence, now)
            if is_new:
                each.mitigator.forget_suggestions()
            if (is_normal := defence.dismissed.get(each.account.attack.id)) is not None:
                self._dismiss(each, now, is_normal=is_normal)
                has_risen |= is_normal
        return has_risen

    def _dismiss(self, each: _Open, now: float, *, is_normal: bool) -> None:
        attack = each.account.attack
        if is_normal:
            lesson = Lesson()
            lesson.add(each.strongest, 1, outbound=attack.outbound)
            lesson.seconds = 1
            self.profile.accept(lesson)
            self._close(each, now, "its traffic was called normal")
        elif attack.calm_seconds:
            self._close(each, now, "the incident was ended")
        else:
            # What goes on is another attack, and its rules must not leave the kernel in between.
            heir = self._begin(now, now, outbound=attack.outbound).account.attack
            heir.targets, heir.senders = dict(attack.targets), attack.senders[:]
            heir.rules = [own.model_copy() for own in attack.rules if own.ended_at is None]
            self._close(each, now, "the attack went on in another incident")

    def stored(self, stored: AttackStored) -> None:
        for account in self.accounts:
            if account.attack.id == stored.id:
                account.forget(stored)
        self._ended = [a for a in self._ended if a.attack.id != stored.id or a.sequence > stored.sequence]

    def see(self, window: Window) -> None:
        seconds = window.seconds
        traffic = [seen._replace(weight=seen.weight / seconds) for seen in parse_samples(window.frames)]
        window = replace(window, host=window.host.without_reflexes(traffic, self._refusals_pps))
        is_real = partial(is_real_inbound, traffic=traffic, profile=self.profile, host=window.host)
        found = Detector(self.profile, self._limits, is_real).find(traffic)
        self._received, self._is_calm = traffic, not found
        load, speed = window.link[0], self._defence.link_bps or window.link[1]
        for each, own in self._share_out(_Sighting(found, window.end, seconds), outbound=False).items():
            each.account.attack.link_full |= bool(own and speed and load >= _FULL_LINK * speed)
            each.account.plot(traffic, window.end, seconds)
            self._respond(each, own, traffic, window)
        if not found:
            self._learner.add(CalmWindow(seconds, traffic, window.frames, window.host, []))
        self._end_the_calm(window.end)

    def see_sent(self, sent: Sequence[Seen], end: float, seconds: float) -> None:
        """The weights are in packets a second. No rule can stop what leaves, so it is only reported."""
        before, self._refusals_pps = self._refusals_pps, refusals_in(sent)
        if self._refusals_pps > _RISE * before:
            for each in self._open:
                each.mitigator.reconsider_cautions()
        is_real = partial(is_real_outbound, sent=sent, received=self._received, profile=self.profile)
        found = Detector(self.profile, self._limits, is_real, outbound=True).find(sent)
        self._share_out(_Sighting(found, end, seconds), outbound=True)
        if not found and self._is_calm:
            self._learner.add_sent(sent, seconds)

    def _share_out(self, sighting: _Sighting, *, outbound: bool) -> dict[_Open, list[Excess]]:
        """Give each excess to its attack, and open one for what has lasted. A calm attack gets none."""
        found, end, seconds = sighting
        shares: dict[_Open, list[Excess]] = {
            e: [] for e in self._open if e.account.attack.outbound == outbound
        }
        strangers: list[Excess] = []
        for excess in found:
            owner = next((each for each in shares if self._belongs(excess, each.account, end)), None)
            (shares[owner] if owner else strangers).append(excess)
        earlier = self._unconfirmed[outbound]
        while earlier and not any(_continues(excess, earlier[0]) for excess in strangers):
            del earlier[0]
        if earlier and end - earlier[0].end >= _CONFIRMING_SECONDS:
            shares |= self._confirm(_Sighting(strangers, end, seconds), earlier, outbound=outbound)
            earlier.clear()
        elif strangers:
            earlier.append(_Sighting(strangers, end, seconds))
        for each, own in shares.items():
            each.account.sequence += 1
            if own:
                self._learner.forget_the_rise(outbound=outbound)
                each.account.add(own, end, seconds)
                samples = [sample for excess in own for sample in excess.samples]
                each.strongest = max(each.strongest, samples, key=total_weight)
            else:
                each.account.attack.calm_seconds += seconds
        return shares

    def _belongs(self, excess: Excess, account: Account, now: float) -> bool:
        if account.is_aimed_at(excess.target) or len(self._open) >= _MOST_OPEN:
            return True
        vector = account.attack.vectors.get(excess.vector)
        is_same_wave = now - account.attack.last_at < _SAME_WAVE_SECONDS
        return is_same_wave and vector is not None and _is_telling(excess) and vector.port == port_of(excess)

    def _confirm(
        self, last: _Sighting, earlier: list[_Sighting], *, outbound: bool
    ) -> dict[_Open, list[Excess]]:
        """Those that share a target, or a vector and its port, are one attack."""
        groups: list[list[Excess]] = []
        for excess in last.found:
            kin = [group for group in groups if any(_are_kin(excess, other) for other in group)]
            groups = [group for group in groups if all(group is not one for one in kin)]
            groups.append([excess, *(other for group in kin for other in group)])
        opened = {}
        for group in groups:
            past = [
                s._replace(found=[e for e in s.found if any(_are_kin(e, o) for o in group)]) for s in earlier
            ]
            if not (first := past[0]).found:
                continue
            # The first window held the flood for only a part of its time.
            part = min(_pps(first.found) / _pps(group), 1)
            each = self._begin(first.end - part * first.seconds, last.end, outbound=outbound)
            for sighting in past:
                if sighting.found:
                    each.account.add(*sighting)
            opened[each] = group
            titles = " and ".join(dict.fromkeys(title_of(excess.vector) for excess in group))
            places = each.account.attack.senders if outbound else each.account.attack.targets
            self._tell(
                f"{titles} {'from' if outbound else 'on'} {', '.join(list(places)[:5]) or 'this host'}"
            )
        return opened

    def _begin(self, start: float, now: float, *, outbound: bool) -> _Open:
        attack = Attack(
            id=uuid.uuid4().hex, outbound=outbound, started_at=start, detected_at=now, last_at=now
        )
        account = Account(attack=attack)
        self._open.append(_Open(account, Mitigator(account.attack)))
        return self._open[-1]

    def _respond(self, each: _Open, found: list[Excess], traffic: list[Seen], window: Window) -> None:
        attack, mitigator, now = each.account.attack, each.mitigator, window.end
        mitigator.review(found, traffic, window.host.listeners, now, self._idle_seconds)
        if not found:
            return
        before, rules = attack.suggestions, len(attack.rules)
        targets = [parse_span(text) for text in attack.targets]
        if not (leaks := mitigator.leaks(found, self.own_rules)):
            mitigator.keep_only_paused(now)
        elif mitigator.is_outdated(leaks, now):
            beside = [
                s for s in traffic if not s.stopped and suspected_of(s.packet, False) not in attack.vectors
            ]
            beside = [sample for sample in beside if sample.packet.state != "invalid"]
            normal = self._learner.normal.at(targets)[0]
            services = Services(
                self.profile, window.host, normal if self.profile.is_warm else normal + beside
            )
            others = (
                o.rule["name"] for e in self._open if e is not each for o in e.account.attack.live_rules
            )
            mitigator.advise(leaks, services, {*self._taken_names, *others}, now)
            if self._defence.automatic:
                mitigator.act(leaks, services, self._defence.automatic, now)
        if len(attack.rules) > rules:
            self._watchful_until = now + _WATCHFUL_SECONDS
        has_changed = len(attack.rules) > rules or (attack.suggestions and attack.suggestions != before)
        if has_changed or not 0 <= now - each.moment_at < _MOMENT_SECONDS:
            self._keep_moment(each, found, window)

    def _keep_moment(self, each: _Open, found: list[Excess], window: Window) -> None:
        normal, frames = self._learner.normal.at([parse_span(text) for text in each.account.attack.targets])
        normal = Services(self.profile, window.host, normal).normal
        flood = [sample for excess in found for sample in excess.samples]
        each.account.keep_moment(window.end, on_the_wire(flood, window.frames), on_the_wire(normal, frames))
        each.moment_at = window.end

    @property
    def _idle_seconds(self) -> float:
        return min(self._defence.close_after_seconds, self._defence.idle_seconds)

    def _end_the_calm(self, now: float) -> None:
        for each in self._open[:]:
            if each.account.attack.calm_seconds >= self._defence.close_after_seconds:
                self._close(each, now, "the attack has ended")

    def _close(self, each: _Open, now: float, why: str) -> None:
        each.mitigator.end_all(now, why)
        each.account.attack.ended_at, each.account.attack.suggestions = now, []
        each.account.sequence += 1
        self._open.remove(each)
        self._ended = [*self._ended, each.account][-_MOST_UNSTORED:]


def _pps(found: Sequence[Excess]) -> float:
    return sum(total_weight(excess.samples) for excess in found)


def _is_telling(excess: Excess) -> bool:
    """Many kinds of attack bring fragments."""
    return excess.vector != "fragment"


def _are_kin(one: Excess, other: Excess) -> bool:
    is_alike = _is_telling(one) and (one.vector, port_of(one)) == (other.vector, port_of(other))
    return is_alike or overlap(one.target, other.target)


def _continues(excess: Excess, earlier: _Sighting) -> bool:
    return any(overlap(excess.target, other.target) for other in earlier.found)
