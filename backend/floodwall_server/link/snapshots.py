"""Building hosts' snapshots. Hosts that get the same policies share one, which is serialised once."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.wire.snapshot import Snapshot

from ..core.database import now
from ..lists import service as lists
from ..policies.queries import all_heads, documents_of
from ..policies.tables import PolicyHead, Revision
from ..settings.management import MANAGEMENT_NETWORKS


class Reach(NamedTuple):
    """Which of a policy's revisions select a host."""

    head: PolicyHead
    current: bool
    fallback: bool

    @property
    def revisions(self) -> list[Revision]:
        chosen = zip(self.head.revisions, (self.current, self.fallback), strict=False)
        return [revision for revision, selects in chosen if selects]


@dataclass
class _Built:
    id: str
    text: str | None = None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class Snapshots:
    """All that hosts should enforce, as one transaction saw it."""

    def __init__(self) -> None:
        self._heads: list[PolicyHead] = []
        # By ETag, since a revision's id can come round again when a backup is restored.
        self._documents: dict[str, bytes] = {}
        self._lists: dict[str, bytes] = {}
        self._list_digests: dict[str, str] = {}
        self._networks: list[str] = []
        self._built: dict[tuple[Reach, ...], _Built] = {}

    async def refresh(self, session: AsyncSession) -> None:
        heads = await all_heads(session)
        revisions = [revision for head in heads for revision in head.revisions]
        loaded = await documents_of(session, new) if (new := self._uncached(revisions)) else {}
        names = {name for revision in revisions for name in revision.lists}
        references = await lists.references(session, names) if names else {}
        self._networks = (await MANAGEMENT_NETWORKS.get(session)).networks
        self._heads, self._built = heads, {}
        self._documents = {
            r.etag: self._documents.get(r.etag) or orjson.dumps(loaded[r.id]) for r in revisions
        }
        self._lists = {name: reference.model_dump_json().encode() for name, reference in references.items()}
        self._list_digests = {name: _digest(text) for name, text in self._lists.items()}

    def _uncached(self, revisions: list[Revision]) -> list[Revision]:
        return [revision for revision in revisions if revision.etag not in self._documents]

    def for_host(self, labels: dict[str, str], holds: str | None) -> tuple[str, str] | None:
        """The snapshot's id and text, or None when that is the id which the host holds."""
        reaches = tuple(
            Reach(head, current, fallback)
            for head in self._heads
            for current, fallback in [(head.revision.selects(labels), _falls_back(head, labels))]
            if current or fallback
        )
        built = self._built.get(reaches) or self._built.setdefault(reaches, _Built(self._id(reaches)))
        if built.id == holds:
            return None
        built.text = built.text or self._text(built.id, reaches)
        return built.id, built.text

    def _list_names(self, reaches: tuple[Reach, ...]) -> list[str]:
        named = {name for reach in reaches for revision in reach.revisions for name in revision.lists}
        return sorted(named & self._lists.keys())

    def _id(self, reaches: tuple[Reach, ...]) -> str:
        policies = [(r.head.revision.etag, r.head.confirm_by, r.current, r.fallback) for r in reaches]
        named = [(name, self._list_digests[name]) for name in self._list_names(reaches)]
        return _digest(orjson.dumps([policies, named, self._networks]))

    def _text(self, snapshot_id: str, reaches: tuple[Reach, ...]) -> str:
        snapshot = Snapshot(id=snapshot_id, policies=[], management_networks=self._networks).model_dump()
        snapshot["policies"] = [self._policy(reach) for reach in reaches]
        snapshot["lists"] = {name: orjson.Fragment(self._lists[name]) for name in self._list_names(reaches)}
        return orjson.dumps(snapshot).decode()

    def _policy(self, reach: Reach) -> dict[str, Any]:
        head = reach.head
        # A host that a provisional revision no longer selects must still be able to undo that by itself.
        emptied = {"version": 1, "name": head.name, "hosts": {}, "rules": []}
        document = orjson.Fragment(self._documents[head.revision.etag]) if reach.current else emptied
        policy: dict[str, Any] = {"name": head.name, "revision": head.revision.number, "document": document}
        if head.confirm_by:
            policy["provisional"] = {"seconds_left": max((head.confirm_by - now()).total_seconds(), 0)}
            if head.fallback and reach.fallback:
                policy["provisional"]["fallback"] = orjson.Fragment(self._documents[head.fallback.etag])
                policy["provisional"]["fallback_revision"] = head.fallback.number
        return policy


def _falls_back(head: PolicyHead, labels: dict[str, str]) -> bool:
    return head.fallback is not None and head.fallback.selects(labels)
