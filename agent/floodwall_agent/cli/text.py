"""The commands' short answers."""

from collections import Counter
from collections.abc import Sequence

from ..control import Json


def describe_rules(rules: Sequence[Json]) -> str:
    """Such as `2 rules enforced on eth0 (xdp), 1 rule expired on eth0`."""
    groups = Counter((rule["state"], rule["interface"], rule["layer"]) for rule in rules)
    parts = (
        f"{count} rule{'s' if count > 1 else ''} {state} on {interface}{f' ({layer})' if layer else ''}"
        for (state, interface, layer), count in groups.items()
    )
    return ", ".join(parts) or "no rules"


def describe_applied(reply: Json) -> str:
    return f"Applied {reply['policy']}: {describe_rules(reply['rules'])}."


def describe_advice(advice: Sequence[Json]) -> str:
    findings = (f"{found['severity']}: {found['problem']}.\n  {found['cure']}" for found in advice)
    return "\n\n".join(findings) or "Nothing was found that would slow this host in an attack."
