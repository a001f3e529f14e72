from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StrictBool, StrictInt

from floodwall_policy.language.model import Action, LayerName, Policy, Verdict
from floodwall_policy.language.packet_spec import PacketSpec
from floodwall_policy.language.values import InterfaceName, Name
from floodwall_policy.planning.plan import Placement

from ..core.problems import FieldError
from ..core.schemas import Input, Output
from ..geo.service import Origin
from ..incidents.schemas import IncidentAddition, TemporaryRules
from ..policies.examples import POLICY
from ..policies.service import Change

WarningKind = Literal[
    "lockout",
    "cuts_replies",
    "shadowed",
    "matches_everything",
    "ban_can_be_abused",
    "costly",
    "no_hosts",
    "expired",
    "cannot_place",
    "too_old",
]
DriftKind = Literal["failed", "local_policy", "off"]


class Checked(Output):
    document: dict[str, Any] | None = Field(
        description="The policy as JSON. It is null when there are errors."
    )
    errors: list[FieldError]


class IncidentRules(IncidentAddition):
    incident: Annotated[StrictInt, Field(ge=1, lt=2**53)]


class ReviewRequest(Input):
    policies: list[Policy] = Field(default=[], max_length=1000, examples=[[POLICY]])
    delete: list[Name] = Field(default=[], max_length=1000, description="Policies to be deleted.")
    temporary_rules: TemporaryRules | None = Field(default=None, description="As for `/temporary-rules`.")
    incident_rules: IncidentRules | None = Field(default=None, description="As for an incident's `/rules`.")
    prune: StrictBool = Field(default=False, description="As for `/apply`.")


class RuleFix(Output):
    label: str = Field(examples=["Spare replies"])
    rule: dict[str, Any] = Field(description="The whole rule, to put in the place of the one of its name.")


class ReviewWarning(Output):
    kind: WarningKind
    rule: str | None = Field(description="The rule of this policy that it is about.")
    message: str = Field(examples=["it cuts the SSH session from 192.0.2.7"])
    hosts: list[str] = Field(description="The hosts that it is about, where it is not about all of them.")
    fix: RuleFix | None = None


class HostKind(Output):
    """Hosts on which an interface of this name gives the policy's rules the same layers."""

    hosts: list[str]
    interface: str
    rules: list[Placement]
    blocked: str | None = Field(description="Why these hosts would keep their previous plan.")


class ProvisionalRevision(Output):
    revision: int
    author: str
    confirm_by: datetime
    fallback_revision: int | None
    rollout: int | None = Field(description="While a rollout carries it, no other change can be saved.")


class PacketCost(Output):
    """An estimate for the costliest packet in XDP, with the other policies of its hosts."""

    nanoseconds: int = Field(examples=[460])
    rule_count: int = Field(description="The rules that such a packet pays for one by one.")
    rules: list[str] = Field(description="The costliest of them.", examples=[["edge/dns-per-network"]])


class PolicyReview(Output):
    name: str
    change: Change
    etag: str | None = Field(description="That of the revision which this was compared with.")
    provisional: ProvisionalRevision | None = Field(
        description="That revision awaits confirmation, so a change on top of it needs a timer too."
    )
    confirm_within: str | None = Field(description="The undo timer that is advised.", examples=["5m"])
    hosts: list[str] = Field(description="The hosts that it reaches.")
    leaving_hosts: list[str] = Field(description="The hosts that have it now, and would lose it.")
    kinds: list[HostKind] = Field(description="A host that has never reported is in no kind.")
    warnings: list[ReviewWarning]
    cost: PacketCost | None = Field(description="It is null for a policy that is deleted.")


class Drift(Output):
    kind: DriftKind
    message: str = Field(examples=["filtering is switched off"])
    hosts: list[str]


class Review(Output):
    policies: list[PolicyReview]
    drift: list[Drift] = Field(
        description="Where the hosts that these reach differ from what is saved, as they last reported."
    )


class TraceRequest(Input):
    host: Name = Field(examples=["web-1"])
    packet: PacketSpec = Field(examples=[{"src": "203.0.113.7", "protocol": "tcp", "dst_port": 443}])
    interface: InterfaceName | None = Field(default=None, description="By default the host's first.")
    draft: Policy | None = Field(default=None, description="Judge as if this were saved.")


class ListHit(Output):
    field: Literal["src", "dst"]
    list: str = Field(description="A list's name, or a country or network such as `country:aq`.")
    entry: str


class TraceStep(Output):
    policy: str | None = Field(description="It is null for a failsafe.")
    rule: str
    action: Action
    observing: bool
    layer: LayerName | None
    list_entries: list[ListHit]


class Assumption(Output):
    field: str = Field(examples=["ttl"])
    rules: list[str] = Field(description="The first few that test it.", examples=[["edge/low-ttl"]])


class Trace(Output):
    verdict: Verdict
    explanation: str = Field(examples=["edge/known-bad drops it on xdp: @spamhaus-drop holds 203.0.113.0/24"])
    decided_by: TraceStep | None = Field(
        description="It is null when the packet reaches the end of the walk."
    )
    matched: list[TraceStep] = Field(description="Every rule that it meets, in order.")
    interface: str | None
    packet: PacketSpec = Field(description="The packet that was judged, with its defaults filled in.")
    origin: Origin | None = Field(description="The source's country and network, if known.")
    rests_on: list[Assumption] = Field(
        description="Fields that were not given, and with another value of which the verdict could differ."
    )
    notes: list[str] = Field(description="Why the host may not be doing this right now.")
