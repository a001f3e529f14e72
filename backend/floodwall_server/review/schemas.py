from typing import Any, Literal

from pydantic import Field, StrictBool

from floodwall_policy.model import Action, LayerName, Policy, Verdict
from floodwall_policy.packet_spec import PacketSpec
from floodwall_policy.plan import RuleState
from floodwall_policy.values import InterfaceName, Name

from ..core.problems import FieldError
from ..core.schemas import Input, Output
from ..policies.examples import POLICY
from ..policies.service import Change

WarningKind = Literal["lockout", "shadowed", "matches_everything", "no_hosts", "expired", "cannot_place"]


class Checked(Output):
    document: dict[str, Any] | None = Field(
        description="The policy as JSON. It is null when there are errors."
    )
    errors: list[FieldError]


class ReviewRequest(Input):
    policies: list[Policy] = Field(max_length=1000, examples=[[POLICY]])
    prune: StrictBool = Field(default=False, description="As for `/apply`.")


class ReviewWarning(Output):
    kind: WarningKind
    rule: str | None = Field(description="The rule of this policy that it is about.")
    message: str = Field(examples=["it cuts the SSH session from 192.0.2.7"])
    hosts: list[str] = Field(description="The hosts that it is about, where it is not about all of them.")


class PlacedRule(Output):
    name: str
    state: RuleState
    layer: LayerName | None
    reason: str


class HostKind(Output):
    """Hosts on which an interface of this name gives the policy's rules the same layers."""

    hosts: list[str]
    interface: str
    rules: list[PlacedRule]
    blocked: str | None = Field(description="Why these hosts would keep their previous plan.")


class PolicyReview(Output):
    name: str
    change: Change
    etag: str | None = Field(description="That of the revision which this was compared with.")
    hosts: list[str] = Field(description="The hosts that it reaches.")
    leaving_hosts: list[str] = Field(description="The hosts that have it now, and would lose it.")
    kinds: list[HostKind] = Field(description="A host that has never reported is in no kind.")
    warnings: list[ReviewWarning]


class Review(Output):
    policies: list[PolicyReview]


class TraceRequest(Input):
    host: Name = Field(examples=["web-1"])
    packet: PacketSpec = Field(examples=[{"src": "203.0.113.7", "protocol": "tcp", "dst_port": 443}])
    interface: InterfaceName | None = Field(default=None, description="By default the host's first.")
    draft: Policy | None = Field(default=None, description="Judge as if this were saved.")


class ListHit(Output):
    field: Literal["src", "dst"]
    list: str
    entry: str


class TraceStep(Output):
    policy: str | None = Field(description="It is null for a failsafe.")
    rule: str
    action: Action
    observing: bool
    layer: LayerName | None
    list_entries: list[ListHit]


class Trace(Output):
    verdict: Verdict
    explanation: str = Field(examples=["edge/known-bad drops it on xdp: @spamhaus-drop holds 203.0.113.0/24"])
    decided_by: TraceStep | None = Field(
        description="It is null when the packet reaches the end of the walk."
    )
    matched: list[TraceStep] = Field(description="Every rule that it meets, in order.")
    interface: str | None
    packet: PacketSpec = Field(description="The packet that was judged, with its defaults filled in.")
    notes: list[str] = Field(description="Why the host may not be doing this right now.")
