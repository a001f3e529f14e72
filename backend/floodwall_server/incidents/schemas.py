from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from floodwall_policy.language.model import Rule
from floodwall_policy.language.values import Description, Labels, Name
from floodwall_policy.planning.plan import RuleState
from floodwall_policy.wire.attack import Remedy

from ..core.schemas import Input, Output
from ..policies.service import Change
from ..telemetry.schemas import TopValue, TopValues
from .effects import SetEffect, WorstHit
from .findings import UNKNOWN, AttackedHost, Findings, Outcome, Vector
from .tables import Incident
from .temporary import Mode

State = Literal["attack", "mitigated", "silent", "calm", "ended"]
HostRuleState = RuleState | Literal["pending", "leaving", "off", "offline"]


def state_of(incident: Incident, findings: Findings) -> State:
    """That of the host which is worst off."""
    standings = {host.standing for host in findings.hosts.values()}
    if incident.ended_at:
        return "ended"
    if "attack" in standings:
        return "attack"
    if standings & UNKNOWN.keys():
        return "silent"
    return "mitigated" if "mitigated" in standings else "calm"


class IncidentSummary(Output):
    id: int
    title: str = Field(examples=["NTP reflection and SYN flood on 3 hosts"])
    state: State = Field(
        description="`attack` while it gets through on some host, `silent` when an attacked host is silent, "
        "off or removed, `mitigated` while 90% of each vector is stopped on every host, `calm` in a pause, "
        "and `ended`."
    )
    stopped_share: float | None = Field(
        description="On the host that is worst off. Null when that is unknown."
    )
    concerns: list[str] = Field(
        description="What is wrong with single hosts.", examples=[["web-2 is silent"]]
    )
    outbound: bool = Field(description="The flood leaves the hosts, and no rule on them can stop it.")
    senders: list[str] = Field(description="The machines that send an outbound flood.")
    outcome: Outcome | None
    started_at: datetime
    last_attack_at: datetime
    ended_at: datetime | None
    peak_pps: float = Field(description="Of the attack's vectors, estimated from samples.")
    peak_bps: float
    vectors: list[Vector]
    targets: list[str] = Field(description="The attacked addresses.", examples=[["192.0.2.10"]])
    host_count: int
    upstream_advice: str | None = Field(description="When a link was full: what to ask of the provider.")

    @classmethod
    def of(cls, incident: Incident) -> "IncidentSummary":
        findings = incident.findings
        hosts = () if incident.ended_at else findings.hosts.values()
        shares = [host.stopped_share for host in hosts if host.stopped_share is not None]
        is_known = not any(host.standing in UNKNOWN for host in hosts)
        return cls.taken_from(
            incident,
            title=findings.title,
            state=state_of(incident, findings),
            stopped_share=min(shares, default=None) if is_known else None,
            concerns=findings.concerns if hosts else [],
            outbound=findings.outbound,
            senders=findings.senders,
            outcome=findings.outcome,
            peak_pps=findings.peak_pps,
            peak_bps=findings.peak_bps,
            vectors=findings.strongest,
            targets=list(findings.targets),
            host_count=len(findings.hosts),
            upstream_advice=findings.upstream_advice,
        )


class RuleOnHosts(Output):
    state: HostRuleState
    reason: str | None
    hosts: list[str]


class IncidentRule(Output):
    """A mitigation. It stays on record once it has ended."""

    id: int
    policy: str = Field(description="The name that hosts count it under.", examples=["floodwall-incident-12"])
    rule: dict[str, Any] = Field(description="Only its name, where it needs a later server.")
    hosts: list[str]
    automatic: bool = Field(description="The hosts made it by themselves.")
    author: str
    started_at: datetime
    expires_at: datetime | None = Field(description="It moves on while an attack needs the rule.")
    confirm_by: datetime | None = Field(description="When it is undone, unless it is confirmed.")
    ended_at: datetime | None
    ending: str | None = Field(description="Why it ended.", examples=["it expired"])
    states: list[RuleOnHosts] = Field(description="What the hosts have read back. It is empty after the end.")


class SavedRules(Output):
    name: str = Field(description="`/policies/NAME/status` follows them.", examples=["floodwall-incident-12"])
    revision: int
    change: Change
    confirm_by: datetime | None = Field(
        description="When the new rules are undone, unless they are confirmed."
    )


class IncidentDetail(IncidentSummary):
    hosts: list[AttackedHost]
    rules: list[IncidentRule]
    sampled_at: datetime | None = Field(description="When its samples last changed.")


class SuggestedRule(Output):
    rule: dict[str, Any] = Field(
        examples=[{"name": "syn-flood", "match": {"dst_port": 80}, "action": "syn_cookie"}]
    )
    vector: str
    remedy: Remedy
    hosts: list[str] = Field(description="Those that need it, and would get it.")
    addresses: dict[str, list[str]] = Field(description="For each of those hosts, its own part of `dst`.")
    coverage: float = Field(description="The share that it meets, of what gets through of its vector.")
    harm: float = Field(description="The share of its normal traffic that the worst-hit service would lose.")
    worst: WorstHit | None
    caution: str | None = Field(description="Why it may do harm that no sample shows.")
    harmless: bool = Field(description="It has neither harm nor a caution.")


class Suggestions(Output):
    rules: list[SuggestedRule]
    effects: list[SetEffect] = Field(description="Of the harmless rules together.")
    hosts_reached: int = Field(description="How many hosts would get any of the rules.")


class Note(Input):
    text: Annotated[Description, Field(pattern=r"\S", examples=["The provider is filtering port 123."])]


class Closing(Input):
    normal: bool = Field(
        default=False, description="The traffic is no attack: take it as usual for these hosts from now on."
    )


class AddedRules(Input):
    rules: list[Rule] = Field(
        min_length=1,
        max_length=64,
        examples=[[{"name": "ntp", "match": {"protocol": "udp", "src_port": 123}, "action": "drop"}]],
    )
    mode: Mode = "enforce"


class IncidentAddition(AddedRules):
    addresses: dict[Name, dict[Name, list[str]]] = Field(
        default={},
        description="By a rule's name, the `addresses` of its suggestion. That rule goes to just those "
        "hosts, whatever they and others have come to suggest since.",
    )


class TemporaryRules(AddedRules):
    hosts: Labels = Field(description="Labels that a host must carry.", examples=[{"role": "web"}])


class Sampled(Output):
    hosts_sampled: int = Field(description="Only the busiest hosts are asked.")
    hosts_selected: int


class Previewed(Sampled):
    effects: list[SetEffect] = Field(
        description="On `attack` and `normal` for an incident, else on `recent` and `earlier` traffic."
    )


class SampledTops(Sampled):
    """Estimates for the sampled hosts, of the packets that have every value asked for."""

    match: dict[str, Any] = Field(description="A rule's `match` for these packets.")
    share: float | None = Field(description="Of all sampled packets. It is null when there is no sample.")
    passed_pps: float
    passed_bps: float
    stopped_pps: float
    stopped_bps: float
    tops: TopValues
    vectors: list[TopValue]
