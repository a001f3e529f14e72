"""What the reconciler calls."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from floodwall_policy.model import LAYERS, LayerName
from floodwall_policy.plan import InterfaceFindings, Plan
from floodwall_policy.walk import WalkRule

from ..layers.base import Interface, LayerCounts
from .setup import CookieSetup


class Cookies:
    def __init__(self, changed_sysctls: dict[str, str], on_sysctls: Callable[[dict[str, str]], None]) -> None:
        self.changed_sysctls = changed_sysctls

    def refusals(
        self, rules: Sequence[WalkRule], interface: Interface, findings: InterfaceFindings, allow_sysctl: bool
    ) -> dict[str, dict[LayerName, str]]:
        return {rule.key: dict.fromkeys(LAYERS, "no cookie engine is built") for rule in rules if not rule.observe}

    def prepare(self, plan: Plan, interface: Interface, allow_sysctl: bool) -> dict[str, CookieSetup]:
        return {}

    def settle(self, plans: Mapping[str, Plan]) -> None:
        pass

    def tick(self) -> str | None:
        return None

    def counts(self) -> dict[tuple[str, str], LayerCounts]:
        return {}

    def remove(self, interfaces: Iterable[Interface]) -> None:
        pass

    def close(self) -> None:
        pass
