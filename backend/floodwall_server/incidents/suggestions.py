"""The hosts' suggestions, joined where they differ only in the addresses."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import orjson
from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.language.errors import DocumentError, validate
from floodwall_policy.language.match import as_list
from floodwall_policy.language.model import Rule
from floodwall_policy.wire.attack import Suggestion

from ..defence.queries import BY_PEOPLE, live_mitigations
from ..defence.tables import HostAttack, Mitigation
from ..hosts.tables import Host

_MOST_ADDRESSES = 1024


@dataclass
class Joined:
    rule: dict[str, Any]
    parts: list[tuple[HostAttack, Suggestion]] = field(default_factory=list)
    # By host, its own part of the rule's `dst`.
    addresses: dict[int, list[str]] = field(default_factory=dict)

    @property
    def hosts(self) -> dict[int, str]:
        return {row.host_id: row.host_name for row, _ in self.parts}


def _readable(suggestion: Suggestion) -> dict[str, Any] | None:
    try:
        rule = validate(Rule, suggestion.rule)
    except DocumentError:
        return None
    return rule.document() if rule.match.dst and not rule.lists else None


def _covers(mitigation: Mitigation, host_id: int, rule: dict[str, Any]) -> bool:
    """Whether it is this rule already, perhaps for more addresses."""
    own, mode = mitigation.document_for(host_id), mitigation.rule.get("mode", "enforce")
    addresses = set(as_list(own["match"].get("dst", ())))
    return (
        mode == "enforce"
        and _kind_of(own) == _kind_of(rule)
        and addresses >= set(as_list(rule["match"]["dst"]))
    )


def _kind_of(rule: dict[str, Any]) -> bytes:
    kept = {
        key: value for key, value in rule.items() if key not in ("name", "mode", "description", "expires")
    }
    return orjson.dumps(kept | {"match": rule["match"] | {"dst": None}}, option=orjson.OPT_SORT_KEYS)


async def suggestions_of(session: AsyncSession, incident_id: int) -> list[Joined]:
    """Without those that a host has just been given, and has yet to see at work."""
    live = await live_mitigations(session, BY_PEOPLE, Mitigation.incident_id == incident_id)
    query = select(HostAttack).filter_by(incident_id=incident_id, ended_at=None).order_by(HostAttack.id)
    kinds: dict[bytes, list[Joined]] = {}
    for row in await session.scalars(query.join(Host, Host.id == HostAttack.host_id)):
        for suggestion in row.attack.suggestions:
            rule = _readable(suggestion)
            if rule is None or any(
                row.host_id in each.host_ids and _covers(each, row.host_id, rule) for each in live
            ):
                continue
            alike = kinds.setdefault(_kind_of(rule), [])
            addresses = as_list(alike[-1].rule["match"]["dst"]) if alike else []
            own = as_list(rule["match"]["dst"])
            addresses = list(dict.fromkeys([*addresses, *own]))
            if alike and len(addresses) <= _MOST_ADDRESSES:
                alike[-1].rule["match"]["dst"] = addresses if len(addresses) > 1 else addresses[0]
            else:
                alike.append(Joined(rule))
            alike[-1].parts.append((row, suggestion))
            alike[-1].addresses.setdefault(row.host_id, []).extend(own)
    joined, names = [each for alike in kinds.values() for each in alike], set()
    for each in joined:
        hosts = each.hosts.keys()
        enforced = {m.name for m in live if m.rule.get("mode") != "observe" and hosts & set(m.host_ids)}
        spellings = (each.rule["name"] + (f"-{number}" if number > 1 else "") for number in count(1))
        each.rule["name"] = next(name for name in spellings if name not in names and name not in enforced)
        names.add(each.rule["name"])
    return joined
