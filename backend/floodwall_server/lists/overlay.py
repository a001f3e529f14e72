"""Adding and removing single entries, so that a script never rewrites a whole list."""

from datetime import datetime

from sqlalchemy import case, delete, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy import limits
from floodwall_policy.addresses import AddressSet, Span, format_span, parse_span
from floodwall_policy.ranges import subtract

from ..audit.service import audit
from ..auth.access import Actor
from ..core.bus import SNAPSHOTS, notify
from ..core.problems import invalid
from ..core.schemas import from_now
from .editing import get_locked
from .schemas import EntryChange
from .service import current_base, in_force
from .tables import EntryKind, ListEntry

_MOST_AUDITED = 100


async def change_entries(
    session: AsyncSession, actor: Actor, name: str, change: EntryChange
) -> datetime | None:
    """Removals go first. It gives the time at which the change undoes itself."""
    stored = await get_locked(session, name)
    expires = from_now(change.expires_in) if change.expires_in else None
    of_list = ListEntry.list_name == name
    await session.execute(delete(ListEntry).where(of_list, ~in_force()))
    if change.remove:
        await _cut_from_added(session, name, change)
        base = await current_base(session, name, stored.digest)
        # A feed may come to hold an address that it does not hold today.
        holes = [value for value in change.remove if stored.feed or base.find(parse_span(value))]
        await _upsert(session, name, "removed", [(v, expires, change.comment, actor.name) for v in holes])
    if change.add and not expires:
        await session.execute(
            delete(ListEntry).filter_by(kind="removed").where(of_list, ListEntry.value.in_(change.add))
        )
    await _upsert(session, name, "added", [(v, expires, change.comment, actor.name) for v in change.add])

    if (await session.scalar(select(func.count()).where(of_list)) or 0) > limits.LIST_OVERLAY_ENTRIES:
        message = (
            f"a list takes {limits.LIST_OVERLAY_ENTRIES:,} single changes: put lasting ones in its content"
        )
        raise invalid("add" if change.add else "remove", message)
    shown = {
        "add": change.add[:_MOST_AUDITED],
        "remove": change.remove[:_MOST_AUDITED],
        "expires_at": expires,
    }
    audit(session, actor, "list.entries", name, message=change.comment, after=shown)
    await notify(session, SNAPSHOTS)
    return expires


async def _cut_from_added(session: AsyncSession, name: str, change: EntryChange) -> None:
    holes = AddressSet.of(map(parse_span, change.remove))
    columns = (ListEntry.id, ListEntry.value, ListEntry.expires_at, ListEntry.comment, ListEntry.author)
    added = select(*columns).where(ListEntry.list_name == name, ListEntry.kind == "added")
    cut, rests = [], []
    for entry_id, value, expires, comment, author in await session.execute(added):
        family, first, last = parse_span(value)
        left = subtract(((first, last),), holes.ranges(family))
        if left != ((first, last),):
            if change.expires_in:
                message = (
                    f"{value} was added singly, so it cannot be removed for a time: leave out expires_in"
                )
                raise invalid("remove", message, 409)
            cut.append(entry_id)
            rests += [(format_span(Span(family, *rest)), expires, comment, author) for rest in left]
    await session.execute(delete(ListEntry).where(ListEntry.id.in_(cut)))
    await _upsert(session, name, "added", rests)


async def _upsert(
    session: AsyncSession,
    name: str,
    kind: EntryKind,
    entries: list[tuple[str, datetime | None, str | None, str]],
) -> None:
    """An entry that is there already keeps the longer of its two lives, so no caller cuts another's short."""
    statement = insert(ListEntry)
    new = statement.excluded
    lasting = ListEntry.expires_at.is_(None) | new.expires_at.is_(None)
    merged = {
        "expires_at": case((lasting, None), else_=func.greatest(ListEntry.expires_at, new.expires_at)),
        "comment": func.coalesce(new.comment, ListEntry.comment),
    }
    rows = [
        {
            "list_name": name,
            "kind": kind,
            "value": value,
            "expires_at": expires,
            "comment": comment,
            "author": by,
        }
        for value, expires, comment, by in entries
    ]
    if rows:
        upsert = statement.on_conflict_do_update(index_elements=["list_name", "kind", "value"], set_=merged)
        await (await session.connection()).execute(upsert, rows)
