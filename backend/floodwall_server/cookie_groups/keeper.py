"""Makes and rotates each group's keys, and works out which services its gateways may answer for.

A rotation has three steps, and each waits until every host has taken the one before: accept a new key, issue
with it, and forget the old one. So no host ever meets a cookie whose key it lacks.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import exists, select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.wire.cookie_groups import GroupReport, GroupService

from ..core.bus import SNAPSHOTS, notify
from ..core.database import lock, now
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..hosts.tables import Host, HostStatus, selectable_labels
from ..revisions.queries import all_heads
from ..revisions.tables import PolicyHead, Revision
from .tables import StoredGroup

LOCK = "cookie groups"
KEY_LIFE = timedelta(days=1)
# A cookie holds for up to 69 s, and clocks differ.
COOKIE_LIFE = timedelta(seconds=90)
_REPORTS: TypeAdapter[list[GroupReport]] = TypeAdapter(list[GroupReport])
_ANY_GROUP = exists(StoredGroup.name) | exists().where(
    Revision.id.in_([PolicyHead.revision_id, PolicyHead.fallback_id]), Revision.cookie_groups != []
)


class _Member(NamedTuple):
    id: int
    name: str
    reports: list[GroupReport]
    # Where a host that cannot take part has to be left alone.
    addresses: list[str]


async def _members_by_group(session: AsyncSession) -> dict[str, list[_Member]]:
    """A host's word counts only for the groups that its policies name."""
    naming = [each for head in await all_heads(session) for each in head.revisions if each.cookie_groups]
    groups: dict[str, list[_Member]] = {name: [] for each in naming for name in each.cookie_groups}
    if not groups:
        return groups
    said = HostStatus.summary["cookie_groups"], HostStatus.summary["lifelines"]["addresses"]
    query = select(Host.id, Host.name, Host.labels, *said).outerjoin(HostStatus).order_by(Host.id)
    for host_id, name, own_labels, reports, addresses in await session.execute(query):
        labels = selectable_labels(name, own_labels)
        for group in {group for each in naming if each.selects(labels) for group in each.cookie_groups}:
            own = [each for each in _REPORTS.validate_python(reports or []) if each.name == group]
            held = [str(address) for each in own for address in each.addresses] if own else addresses
            groups[group].append(_Member(host_id, name, own, held or []))
    return groups


def _services(members: Sequence[_Member]) -> Iterator[GroupService]:
    """Where hosts share an address, a packet may go to any of them, so all must be able to complete."""
    holders: defaultdict[str, list[dict[int, GroupService]]] = defaultdict(list)
    for member in members:
        ports: dict[str, dict[int, GroupService]] = {address: {} for address in member.addresses}
        for service in (service for report in member.reports for service in report.services):
            for address in ports.keys() & map(str, service.addresses):
                ports[address] |= dict.fromkeys(service.ports, service)
        for address, own in ports.items():
            holders[address].append(own)
    for address, (first, *others) in sorted(holders.items()):
        alike = defaultdict(list)
        for port in sorted(port for port in first if all(port in other for other in others)):
            each = [holder[port] for holder in (first, *others)]
            modest = min((s.offer for s in each), key=lambda offer: (offer.timestamps, offer.sack, offer.mss))
            alike[modest, tuple(sorted({key for s in each for key in s.guards}))].append(port)
        for (offer, guards), same in alike.items():
            yield GroupService.model_validate(
                {"addresses": [address], "ports": same, "offer": offer, "guards": guards}
            )


def _new_key(generation: int) -> dict[str, Any]:
    return {"generation": generation, "secret": secrets.token_hex(16)}


def _rotate(group: StoredGroup) -> None:
    """Take the next step, if it is due. Every host holds this version."""
    group.settled_at = group.settled_at or now()
    newest = group.keys[-1]["generation"]
    if group.issuing != newest:
        group.issuing = newest
    elif len(group.keys) > 1 and now() - group.settled_at >= COOKIE_LIFE:
        group.keys = group.keys[-1:]
    elif len(group.keys) == 1 and (group.keyed_at is None or now() - group.keyed_at >= KEY_LIFE):
        group.keys, group.keyed_at = [*group.keys, _new_key(newest + 1)], now()
    else:
        return
    group.version, group.settled_at = group.version + 1, None


def _follow(group: StoredGroup, members: Sequence[_Member]) -> None:
    if set(group.host_ids) - {member.id for member in members}:
        # A host that has left still knows the key.
        group.keyed_at = None
    group.host_ids = [member.id for member in members]
    group.gateway_ids = [member.id for member in members if any(each.gateway for each in member.reports)]
    group.services = [service.model_dump(mode="json") for service in _services(members)]
    group.waiting_for = _behind(members, group.version)
    if not group.waiting_for:
        _rotate(group)
        group.waiting_for = _behind(members, group.version)


def _behind(members: Sequence[_Member], version: int) -> list[str]:
    return [each.name for each in members if any(r.version not in (0, version) for r in each.reports)]


async def keep(session: AsyncSession) -> None:
    await lock(session, LOCK)
    wanted = await _members_by_group(session)
    stored = {group.name: group for group in await session.scalars(select(StoredGroup))}
    changed = wanted.keys() != stored.keys()
    for name in stored.keys() - wanted.keys():
        await session.delete(stored[name])
    for name, members in wanted.items():
        if (group := stored.get(name)) is None:
            # Random, so that a host's word about an earlier group of this name is not taken for this one.
            group = StoredGroup(name=name, version=secrets.randbits(40) + 1, keys=[_new_key(0)], issuing=0)
            group.keyed_at, group.host_ids = now(), []
            session.add(group)
        before = group.version, group.gateway_ids, group.services
        _follow(group, members)
        changed |= before != (group.version, group.gateway_ids, group.services)
    if changed:
        await notify(session, SNAPSHOTS)


async def keep_cookie_groups(runtime: Runtime) -> None:
    await once_every(runtime, "cookie groups", 1, keep, only_while=_ANY_GROUP)
