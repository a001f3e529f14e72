"""When a subscription is fetched next, and which replica fetches it."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import cache
from typing import TypeVar

from sqlalchemy import LargeBinary, exists, select
from sqlalchemy.orm import InstrumentedAttribute, Mapped, mapped_column

from floodwall_policy.language.values import parse_duration

from ..auth.access import Principal
from ..core.database import now
from ..core.lookout import Condition, Lookout
from ..core.runtime import Runtime
from .download import DownloadError
from .schemas import SubscriptionView, without_secrets

_POLL_SECONDS = 2
_AT_ONCE = 8
_CLAIM = timedelta(minutes=10)
# Publishers such as Spamhaus turn away a client that comes back within the hour.
_RETRY_SECONDS = 3600
_LONGEST_WAIT_SECONDS = 7 * 86400


class Subscription:
    """The columns of a table whose rows are each fetched from a URL, again and again."""

    url: Mapped[str]
    every: Mapped[str]
    due_at: Mapped[datetime]
    checked_at: Mapped[datetime]
    # When the publisher last gave, or vouched for, the copy that is in force.
    good_at: Mapped[datetime]
    # The validators of that copy, for conditional requests.
    etag: Mapped[str | None]
    last_modified: Mapped[str | None]
    error: Mapped[str | None]
    # A reply that could be read, and that waits for a person because it differs sharply.
    held_data: Mapped[bytes | None] = mapped_column(LargeBinary, deferred=True)
    held_digest: Mapped[str | None]

    def note_good(self, etag: str | None, last_modified: str | None) -> None:
        self._note(None, parse_duration(self.every))
        self.good_at, self.etag, self.last_modified = self.checked_at, etag, last_modified
        self.held_data = self.held_digest = None

    def hold(self, data: bytes, digest: str, doubt: str) -> bool:
        """Keep a reply for review, and say whether it is another than was held."""
        self._note(f"held for review: {doubt}", parse_duration(self.every))
        before, self.held_data, self.held_digest = self.held_digest, data, digest
        return before != digest

    def note_failure(self, error: DownloadError) -> None:
        every = parse_duration(self.every)
        if error.wait is None:
            self._note(str(error), min(every, _RETRY_SECONDS))
        else:
            self._note(str(error), max(every, min(error.wait, _LONGEST_WAIT_SECONDS)))

    def _note(self, error: str | None, seconds: float) -> None:
        self.error, self.checked_at = error, now()
        self.due_at = self.checked_at + timedelta(seconds=seconds)

    def set_interval(self, every: str) -> None:
        """After a failure the next try stays where it is, since the publisher may have asked for it."""
        self.every = every
        if not self.error:
            self.due_at = self.checked_at + timedelta(seconds=parse_duration(every))

    def view(self, reader: Principal) -> SubscriptionView:
        view = SubscriptionView.model_validate(self)
        return view if reader.may("admin") else view.model_copy(update={"url": without_secrets(self.url)})


S = TypeVar("S", bound=Subscription)


@cache
def _any_row(column: InstrumentedAttribute[datetime]) -> Condition:
    return exists(column)


async def refresh_when_due(runtime: Runtime, table: type[S], refresh: Callable[[S], Awaitable[None]]) -> None:
    """Each replica claims rows that are due, so that each is fetched once. A slow one holds up no other."""
    running: set[asyncio.Future[None]] = set()
    try:
        while True:
            await runtime.service(Lookout).until(_any_row(table.due_at))
            for task in [task for task in running if task.done()]:
                running.remove(task)
                task.result()
            if len(running) < _AT_ONCE and (claimed := await _claim(runtime, table)):
                running.add(asyncio.ensure_future(refresh(claimed)))
            else:
                await asyncio.sleep(_POLL_SECONDS)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def _claim(runtime: Runtime, table: type[S]) -> S | None:
    async with runtime.transaction() as session:
        due = select(table).where(table.due_at <= now()).order_by(table.due_at).limit(1)
        if claimed := await session.scalar(due.with_for_update(skip_locked=True)):
            # Should this replica die, another tries again then.
            claimed.due_at = now() + _CLAIM
        return claimed
