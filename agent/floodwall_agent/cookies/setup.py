"""What a layer needs to know in order to hand a rule's packets to a cookie engine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..kernel.libbpf import Map

Engine = Literal["own_cookie", "listener_cookie", "synproxy", "kernel_cookie"]


@dataclass(frozen=True, slots=True)
class CookieSetup:
    """How one `syn_cookie` rule is answered on its layer. Its options are kept by the engine."""

    engine: Engine
    reason: str
    # Names the rule to the engine: the argument of `cookie_handle` in BPF, and `meta priority` in nftables.
    tag: int
    # On xdp and tc: the build of the classifier that holds the engine, and the maps that it
    # must reuse, by name. Both are the same for all the rules of an interface.
    classifier: str = ""
    maps: Mapping[str, Map] = field(default_factory=dict)
