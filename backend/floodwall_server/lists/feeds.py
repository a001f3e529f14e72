"""Keeping feeds fresh. A doubtful reply never replaces the last good copy."""

import asyncio
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.address_list import ListBase
from floodwall_policy.list_reader import ListError, ReadList, read_list
from floodwall_policy.values import parse_duration

from ..audit.service import audit
from ..auth.access import SYSTEM, Actor
from ..core.database import now
from ..core.problems import Problem
from ..core.runtime import Runtime
from ..outbound import OUTBOUND
from .download import DownloadError, Reply, download
from .editing import find_locked, get_locked, replace_base
from .service import current_base
from .tables import Feed, NamedList

_POLL_SECONDS = 2
_RETRY_SECONDS = 600
# A list may halve or double between two fetches. A short one may also change by a few entries.
_SHARP_FACTOR = 2
_FEW_ENTRIES = 10
# One added /8 is a sharp change too, though it is a single entry.
_FEW_ADDRESSES = 1 << 22


class Fetched(NamedTuple):
    reply: Reply
    # It is None when nothing has changed.
    reading: ReadList | None


async def fetch(runtime: Runtime, url: str, etag: str | None = None, modified: str | None = None) -> Fetched:
    """Raises DownloadError, also for a reply that is no list."""
    async with runtime.transaction() as session:
        allowed = (await OUTBOUND.get(session)).allowed_networks
    reply = await download(url, allowed, etag, modified)
    try:
        return Fetched(reply, None if reply.body is None else await asyncio.to_thread(read_list, reply.body))
    except ListError as error:
        raise DownloadError(f"the reply cannot be used: {error}") from None


def note_good(feed: Feed, etag: str | None, last_modified: str | None) -> None:
    feed.checked_at = feed.good_at = now()
    feed.due_at = now() + timedelta(seconds=parse_duration(feed.every))
    feed.etag, feed.last_modified = etag, last_modified
    feed.error = feed.held_data = feed.held_digest = feed.held_entries = None


async def refresh_feeds(runtime: Runtime) -> None:
    """Each replica claims the feeds that are due, so that each is fetched once."""
    while True:
        async with runtime.transaction() as session:
            due = select(Feed).where(Feed.due_at <= now()).order_by(Feed.due_at).limit(1)
            feed = await session.scalar(due.with_for_update(skip_locked=True))
            if feed:
                # Should this replica die, another tries again then.
                feed.due_at = now() + timedelta(seconds=_RETRY_SECONDS)
                name = feed.list_name
        await (refresh(runtime, name) if feed else asyncio.sleep(_POLL_SECONDS))


async def refresh(runtime: Runtime, name: str) -> None:
    async with runtime.transaction() as session:
        feed = await session.get(Feed, name)
        if feed is None:
            return
        url, etag, last_modified = feed.url, feed.etag, feed.last_modified
    fetched: Fetched | DownloadError
    try:
        fetched = await fetch(runtime, url, etag, last_modified)
    except DownloadError as error:
        fetched = error
    async with runtime.transaction() as session:
        stored = await find_locked(session, name)
        if stored and stored.feed and stored.feed.url == url:
            await _take(session, stored, stored.feed, fetched)


async def _take(
    session: AsyncSession, stored: NamedList, feed: Feed, fetched: Fetched | DownloadError
) -> None:
    every = parse_duration(feed.every)
    feed.checked_at = now()
    if isinstance(fetched, DownloadError):
        feed.error, feed.due_at = str(fetched), now() + timedelta(seconds=min(every, _RETRY_SECONDS))
        return
    if reading := fetched.reading:
        before = await current_base(session, stored.name, stored.digest)
        if doubt := _sharp_change(before, stored.entries_read, reading):
            if feed.held_digest != reading.base.digest:
                audit(session, SYSTEM, "list.hold", stored.name, message=doubt)
            feed.error, feed.due_at = f"held for review: {doubt}", now() + timedelta(seconds=every)
            feed.held_data, feed.held_digest = bytes(reading.base.data), reading.base.digest
            feed.held_entries = reading.entries
            return
        await replace_base(session, SYSTEM, stored, reading)
    note_good(feed, fetched.reply.etag, fetched.reply.last_modified)


def _sharp_change(before: ListBase, entries: int, reading: ReadList) -> str | None:
    if before.digest == reading.base.digest:
        return None
    if reading.entries * _SHARP_FACTOR < entries or reading.entries > entries * _SHARP_FACTOR + _FEW_ENTRIES:
        return f"the reply has {reading.entries:,} entries, and the last good copy {entries:,}"
    old, new = (_ipv4_addresses(base) for base in (before, reading.base))
    if new > old * _SHARP_FACTOR + _FEW_ADDRESSES:
        return f"the reply covers {new:,} IPv4 addresses, and the last good copy {old:,}"
    return None


def _ipv4_addresses(base: ListBase) -> int:
    return int((base.ipv4[:, 1] - base.ipv4[:, 0]).sum(dtype="u8")) + base.counts[4]


async def accept_held(session: AsyncSession, actor: Actor, name: str, digest: str) -> NamedList:
    stored = await get_locked(session, name)
    data = await session.scalar(select(Feed.held_data).where(Feed.list_name == name))
    if not stored.feed or data is None or stored.feed.held_digest != digest:
        raise Problem(409, f"list {name!r} holds no reply with this digest: look at the list again")
    await replace_base(session, actor, stored, ReadList(ListBase(data), stored.feed.held_entries or 0, []))
    note_good(stored.feed, None, None)
    return stored
