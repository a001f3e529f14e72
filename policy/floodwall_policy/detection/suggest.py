"""Rules for what gets through of an attack. Each is confined to the attacked addresses.

Of cookies, `state`, closed ports, a fingerprint and a limit, each part takes the first remedy that works.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from operator import attrgetter

from ..addressing.addresses import Span, format_span
from ..addressing.ranges import merge, singles
from ..captures.samples import Seen, total_weight
from ..language.condition import TCP, UDP
from ..language.errors import validate
from ..language.model import Rule
from ..language.values import PROTOCOL_NAMES
from ..planning.walk import WalkRule
from ..verdicts.matcher import matches
from ..wire.attack import Remedy, Suggestion
from .excess import Excess
from .fingerprints import Fields, fingerprints, one_or_list, spell_ranges
from .harm import as_flood, as_normal, worst_harm
from .profile import Cell
from .services import Services, scope_of
from .spread import FEWEST_SAMPLES, dominant, flow_of, frequent, grouped, is_scattered, overlap, source_of
from .surroundings import FIRST_EPHEMERAL_PORT
from .vectors import ECHO_REQUESTS, OUT_OF_STATE, REFLECTION_PORTS, title_of

_TIMES_USUAL, _LOWEST_LIMIT_PPS = 5, 100
_FULL_COVERAGE, _LEAST_COVERAGE = 0.95, 0.5
_FEW_FLOWS = 4
_MOST_SERVICES = 4
_port_of = attrgetter("dst_port")


@dataclass(frozen=True, slots=True)
class _Part:
    """Some of what passes of one vector, and the fields that all its rules have."""

    vector: str
    samples: list[Seen]
    targets: list[Span]
    hostile_share: float
    fields: Fields = field(default_factory=dict)

    def narrowed(self, samples: list[Seen], **fields: object) -> "_Part":
        hit = {Span(s.packet.family, s.packet.dst, s.packet.dst) for s in samples}
        targets = [target for target in self.targets if any(overlap(target, each) for each in hit)]
        return replace(self, samples=samples, targets=targets, fields=self.fields | fields)

    @property
    def state_is_known(self) -> bool:
        return 2 * sum(sample.packet.state is not None for sample in self.samples) > len(self.samples)

    @property
    def new(self) -> Fields:
        """`state: new`, unless the flood is established itself."""
        established = sum(sample.packet.state == "established" for sample in self.samples)
        return {"state": "new"} if 2 * established < len(self.samples) else {}

    @property
    def new_if_known(self) -> Fields:
        """Without BPF, `state` costs conntrack, so a rule that is harmless without it goes without."""
        return self.new if self.state_is_known else {}


def met_by(rule: Rule, samples: Sequence[Seen]) -> list[Seen]:
    """A cookie rule matches every segment to its port, but does nothing about a flood of ACKs."""
    if rule.action == "syn_cookie":
        samples = [sample for sample in samples if sample.packet.opens_connection]
    walk_rule = WalkRule.of("", rule)
    return [sample for sample in samples if matches(walk_rule, sample.packet, {})]


def suggest(
    found: Sequence[Excess], services: Services, *, taken: Collection[str] = (), moving: bool = False
) -> list[Suggestion]:
    """No rule takes a name from `taken`. For a `moving` flood, all closed ports are covered at once."""
    vectors: dict[str, list[Excess]] = {}
    for excess in found:
        vectors.setdefault("ack" if excess.vector in OUT_OF_STATE else excess.vector, []).append(excess)
    reflected = any(vector in REFLECTION_PORTS for vector in vectors)
    adviser, names = _Adviser(services, moving, reflected), set(taken)
    suggestions = []
    for group in vectors.values():
        samples = [sample for excess in group for sample in excess.passing]
        if len(samples) < FEWEST_SAMPLES:
            continue
        strongest = max(group, key=lambda excess: total_weight(excess.passing))
        targets = sorted({excess.target for excess in group})
        hostile = 1 - min(sum(excess.usual_pps for excess in group) / total_weight(samples), 0.99)
        for suggestion in adviser.remedies(_Part(strongest.vector, samples, targets, hostile)):
            first = suggestion.rule["name"]
            spellings = (first if number == 1 else f"{first}-{number}" for number in count(1))
            names.add(name := next(name for name in spellings if name not in names))
            met = total_weight(met_by(validate(Rule, suggestion.rule), as_flood(samples)))
            suggestion.rule["name"], suggestion.coverage = name, min(met / total_weight(samples) / hostile, 1)
            suggestions.append(suggestion)
    # A SYN gets its cookie only after every drop, wherever the rule stands.
    return sorted(suggestions, key=lambda found: (found.remedy == "cookies", found.vector == "fragment"))


class _Adviser:
    def __init__(self, services: Services, moving: bool, reflected: bool) -> None:
        self._services, self._moving, self._reflected = services, moving, reflected
        self._normal = as_normal(services.normal)

    def remedies(self, part: _Part) -> Iterator[Suggestion]:
        vector = part.vector
        if vector == "syn":
            yield from self._for_syns(replace(part, fields={"protocol": "tcp"}))
        elif vector in OUT_OF_STATE:
            words = "Drops TCP that belongs to no connection."
            yield self._rule(part, "state", "out-of-state", words, {"protocol": "tcp", "state": "invalid"})
        elif vector in REFLECTION_PORTS:
            signature = {"protocol": "udp", "src_port": REFLECTION_PORTS[vector]}
            yield from self._for_reflection(replace(part, fields=signature))
        elif vector in ("udp", "quic", "answered_udp"):
            yield from self._for_datagrams(replace(part, fields={"protocol": "udp"}))
        else:
            yield self._for_the_portless(part)

    def _rule(
        self,
        part: _Part,
        remedy: Remedy,
        name: str,
        words: str,
        match: Fields,
        caution: str | None = None,
        **more: object,
    ) -> Suggestion:
        where = {"dst": one_or_list([format_span(target) for target in part.targets])}
        document = {"name": name, "description": f"{title_of(part.vector)}. {words}"}
        rest = {key: value for key, value in {"action": "drop", **more}.items() if value}
        rule = validate(Rule, document | {"match": part.fields | where | match} | rest)
        harm = worst_harm([rule], part.samples, self._normal)
        return Suggestion(
            rule=rule.document(), vector=part.vector, remedy=remedy, coverage=0, harm=harm, caution=caution
        )

    def _split(self, part: _Part, ports: Collection[int]) -> tuple[list[Seen], list[Seen]]:
        """What goes to other ports than these, and what goes to these."""
        sides = grouped(part.samples, lambda packet: packet.dst_port in ports)
        return sides.get(False, []), sides.get(True, [])

    def _for_syns(self, part: _Part) -> Iterator[Suggestion]:
        """A cookie needs a listener, so the kernel would go on answering the others with resets."""
        in_use = self._services.ports_in_use(part.targets, TCP)
        listens = self._services.host.listens
        sides = grouped(
            part.samples, lambda packet: listens(packet) is False and packet.dst_port not in in_use
        )
        if len(closed := sides.get(True, [])) >= FEWEST_SAMPLES:
            syns = {"tcp_flags": {"set": ["syn"], "clear": ["ack"]}}
            yield self._closed_ports(part.narrowed(closed, **syns), in_use, "syn")
        if len(served := sides.get(False, [])) >= FEWEST_SAMPLES:
            ports = sorted(dominant(served, _port_of))
            words = "Answers with cookies, so that real clients still connect."
            match = {"dst_port": one_or_list(ports)} if ports else {}
            yield self._rule(part.narrowed(served), "cookies", "syn-flood", words, match, action="syn_cookie")

    def _closed_ports(self, part: _Part, in_use: Collection[int], kind: str) -> Suggestion:
        ports = [] if self._moving else sorted(dominant(part.samples, _port_of))
        host, profile = self._services.host, self._services.profile
        caution = None
        if not all(host.listens(sample.packet) is False for sample in part.samples):
            if not profile.is_warm:
                caution = "nothing shows yet which ports are in use there"
            elif not is_scattered(part.samples, source_of):
                caution = "its senders look real, so it may be a new service"
            elif host.answers(total_weight(part.samples), profile):
                caution = "something answers it, so it may be a new service"
        # An answer may come to any port from which this side has just sent.
        is_fixed = bool(ports) and ports[-1] < FIRST_EPHEMERAL_PORT
        state = {} if kind == "syn" else part.new_if_known if is_fixed else part.new
        words = "Drops what goes to ports with no listener and no usual traffic."
        if ports:
            name = f"{kind}-port-{ports[0]}" if len(ports) == 1 else f"{kind}-closed-ports"
            return self._rule(
                part, "closed_ports", name, words, {"dst_port": one_or_list(ports), **state}, caution
            )
        return self._rule(
            part, "closed_ports", f"{kind}-closed-ports", words, state, caution, **_sparing(in_use)
        )

    def _for_reflection(self, part: _Part) -> Iterator[Suggestion]:
        """Some clients, such as NTP's, ask from the very port that the reflectors answer from."""
        port, name = part.fields["src_port"], part.vector.replace("_", "-")
        words = "Drops the answers that nobody here asked for."
        plain = validate(Rule, self._rule(part, "state", name, words, part.new).rule)
        spared = {sample.packet.dst_port or 0 for sample in met_by(plain, self._normal)}
        spared |= self._services.ports_in_use(part.targets, UDP) & {port}
        unasked, served = self._split(part, spared)
        if len(unasked) >= FEWEST_SAMPLES:
            yield self._rule(part.narrowed(unasked), "state", name, words, part.new, **_sparing(spared))
        yield from self._for_services(part, served, name)

    def _for_datagrams(self, part: _Part) -> Iterator[Suggestion]:
        in_use = self._services.ports_in_use(part.targets, UDP)
        closed, served = ([], part.samples) if part.vector == "answered_udp" else self._split(part, in_use)
        if len(closed) >= FEWEST_SAMPLES:
            yield self._closed_ports(part.narrowed(closed), in_use, "udp")
        yield from self._for_services(part, served, "udp-flood")

    def _for_services(self, part: _Part, samples: list[Seen], name: str) -> Iterator[Suggestion]:
        ports = grouped(samples, _port_of)
        for port in frequent(samples, _port_of, _MOST_SERVICES):
            if len(ports[port]) >= FEWEST_SAMPLES and self._is_over_usual(part, ports[port], port):
                yield self._for_a_service(part.narrowed(ports[port], dst_port=port), f"{name}-{port}", port)

    def _usual_pps(self, part: _Part, port: int | None) -> float:
        usual = self._services.profile.usual
        return sum(usual(Cell(scope_of(target), part.vector), port).pps for target in part.targets)

    def _is_over_usual(self, part: _Part, samples: list[Seen], port: int) -> bool:
        return total_weight(samples) > 2 * self._usual_pps(part, port)

    def _for_the_portless(self, part: _Part) -> Suggestion:
        numbers = dominant(part.samples, attrgetter("protocol")) or {s.packet.protocol for s in part.samples}
        fields: Fields = {"protocol": one_or_list([PROTOCOL_NAMES.get(n, n) for n in sorted(numbers)])}
        name = f"{part.vector}-flood".replace("other", "protocol")
        if part.vector == "fragment":
            has_firsts = sum(s.packet.fragment == "first" for s in part.samples) > 0.05 * len(part.samples)
            fields["fragment"] = ["first", "later"] if has_firsts else "later"
        elif part.vector == "icmp" and len(numbers) == 1:
            types = sorted(dominant(part.samples, attrgetter("icmp_type")))
            fields |= {"icmp_type": one_or_list(types)} if types else {}
        part = replace(part, fields=fields)
        pings = part.vector == "icmp" and any(
            sample.packet.icmp_type == ECHO_REQUESTS[sample.packet.family] for sample in part.samples
        )
        if not pings and part.new:
            errors = part.vector == "icmp"
            looks_real = not is_scattered(part.samples, source_of) and not self._reflected
            caution = (
                "its senders look real, so it may be a new tunnel" if looks_real and not errors else None
            )
            found = self._rule(
                part, "state", name, "Drops what belongs to no conversation.", part.new, caution
            )
            if not found.harm:
                return found
        return self._for_a_service(part, name, None)

    def _for_a_service(self, part: _Part, name: str, port: int | None) -> Suggestion:
        host, total = self._services.host, total_weight(part.samples)
        if part.vector == "answered_udp":
            return self._limit_each_source(part, name, port)
        everything = validate(Rule, self._rule(part, "limit", name, "", {}).rule)
        normal = met_by(everything, self._normal)
        # The kernel answers any ping, so that says nothing.
        answered = part.vector != "icmp" and host.answers(total * part.hostile_share, self._services.profile)
        steady = part.vector != "icmp" and len({flow_of(s.packet) for s in part.samples}) <= _FEW_FLOWS
        caution = "it is one steady stream, so it may be a new peer" if steady else None
        if not normal and part.vector != "icmp" and (answered or not is_scattered(part.samples, source_of)):
            caution = caution or "the service has no usual traffic yet, so these may be its first clients"
        best, best_coverage, flood = None, _LEAST_COVERAGE, as_flood(part.samples)
        for found in fingerprints(part.samples, normal, answered=answered, reads_dns=host.reads_dns):
            words, match = f"Drops it by {found.words}.", found.fields | part.new_if_known
            more = {"except": found.spared}
            suggestion = self._rule(part, "fingerprint", name, words, match, caution or found.caution, **more)
            coverage = (
                total_weight(met_by(validate(Rule, suggestion.rule), flood)) / total / part.hostile_share
            )
            if coverage > best_coverage and not suggestion.harm:
                best, best_coverage = suggestion, coverage
            if best_coverage >= _FULL_COVERAGE:
                break
        if best:
            return best
        pps = _rounded(max(_TIMES_USUAL * self._usual_pps(part, port), _LOWEST_LIMIT_PPS))
        words = (
            "Nothing tells it from real traffic. This limits what is new, and new clients compete with it."
        )
        limit = {"action": "rate_limit", "rate": {"pps": pps}}
        return self._rule(part, "limit", f"limit-{name}", words, part.new, caution, **limit)

    def _limit_each_source(self, part: _Part, name: str, port: int | None) -> Suggestion:
        sources = grouped(
            met_by(validate(Rule, self._rule(part, "limit", name, "", {}).rule), self._normal), source_of
        )
        busiest = max(map(total_weight, sources.values()), default=0)
        rate = {"pps": _rounded(max(2 * busiest, _LOWEST_LIMIT_PPS)), "per": "source"}
        words = "Its sources are real, and the service answers them. This limits each one."
        caution = "it may be a crowd of real clients"
        return self._rule(part, "limit", f"limit-{name}", words, {}, caution, action="rate_limit", rate=rate)


def _sparing(ports: Collection[int]) -> Fields:
    return {"except": {"dst_port": spell_ranges(merge(singles(*ports)))}} if ports else {}


def _rounded(pps: float) -> int:
    return min(int(float(f"{pps:.2g}")), 100_000_000)
