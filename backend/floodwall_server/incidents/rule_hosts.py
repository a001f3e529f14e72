"""Which of an incident's hosts get a rule, and for which addresses."""

from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.addressing.addresses import parse_span
from floodwall_policy.addressing.ranges import touching
from floodwall_policy.language.match import as_list
from floodwall_policy.language.model import Rule

from ..core.database import among
from ..core.problems import HttpProblem, invalid
from ..defence.tables import HostAttack
from ..hosts.tables import Host
from .schemas import IncidentAddition
from .suggestions import suggestions_of
from .tables import Incident

Hosts = dict[int, str]


class Route(NamedTuple):
    hosts: Hosts
    addresses: dict[str, list[str]] | None = None

    @classmethod
    def of(cls, rule: Rule, own: dict[int, list[str]], everyone: Hosts) -> "Route":
        """Each host keeps to its own addresses, so that no host's word widens the rule on another."""
        whole = _addresses_of(rule)
        is_shared = all(set(found) == whole for found in own.values())
        addresses = None if is_shared else {str(host_id): found for host_id, found in own.items()}
        return cls({host_id: everyone[host_id] for host_id in own}, addresses)


def plain(rule: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in rule.items() if key not in ("mode", "expires", "when_enabled")}


def _addresses_of(rule: Rule) -> set[str]:
    return set(as_list(rule.document()["match"].get("dst", ())))


def _as_shown(rule: Rule, shown: dict[str, list[str]], everyone: Hosts) -> Route:
    field, whole = f"addresses.{rule.name}", _addresses_of(rule)
    ids = {name: host_id for host_id, name in everyone.items()}
    if not shown:
        raise invalid(field, "names no host")
    for name, own in shown.items():
        if name not in ids:
            raise invalid(field, f"{name} is not one of this incident's hosts")
        if not own or not whole.issuperset(own):
            raise invalid(field, f"{name} needs one or more addresses, as the rule's dst has them")
    return Route.of(rule, {ids[name]: own for name, own in shown.items()}, everyone)


async def routes_of(session: AsyncSession, incident: Incident, added: IncidentAddition) -> list[Route]:
    """A suggestion goes to the hosts that made it, and another rule to those where its `dst` is attacked."""
    if strays := added.addresses.keys() - {rule.name for rule in added.rules}:
        raise invalid("addresses", f"there is no rule {min(strays)!r} in `rules`")
    all_shown = all(rule.name in added.addresses for rule in added.rules)
    suggested = [] if all_shown else await suggestions_of(session, incident.id)
    rows = list(await session.scalars(select(HostAttack).filter_by(incident_id=incident.id)))
    attacked = {*incident.findings.hosts, *(row.host_id for row in rows)}
    found = select(Host.id, Host.name).where(among(Host.id.expression, attacked))
    if not (everyone := {host_id: name for host_id, name in await session.execute(found)}):  # noqa: C416
        raise HttpProblem(409, "every host of this incident has been deleted")
    targets = [
        (r.host_id, parse_span(t)) for r in rows if r.host_id in everyone for t in r.figures["targets"]
    ]

    def route_of(rule: Rule) -> Route:
        if rule.name in added.addresses:
            return _as_shown(rule, added.addresses[rule.name], everyone)
        document, dst = plain(rule.document()), rule.match.condition.dst
        if same := next((each for each in suggested if plain(each.rule) == document), None):
            return Route.of(rule, same.addresses, everyone | same.hosts)
        hit = (
            i for i, span in targets if dst and not dst.lists and touching(dst.ranges(span.family), *span[1:])
        )
        return Route({host_id: everyone[host_id] for host_id in hit} or everyone)

    return list(map(route_of, added.rules))
