"""Counts reports as they arrive, publishes the live figures, and stores each host's account now and then."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Sequence

from sqlalchemy import delete
from sqlalchemy.dialects.postgresql import insert

from floodwall_policy.wire.report import MOST_UNSTORED, Report
from floodwall_policy.wire.snapshot import ReportsStored

from ..core.runtime import DATABASE_ERRORS, Runtime
from ..link.connections import AgentConnections, Connection
from .accounts import Account
from .batch import Checkpoint, claim_accounts, store_checkpoints
from .last_second import PUBLISHING_PHASE, seconds_until_phase
from .tables import LastSeconds

_PAUSE_SECONDS = 0.2
# In a small fleet every report is published and stored at once. In a large one, a host's reports gather.
_HOSTS_STORED_A_SECOND, _LONGEST_GATHERING = 100, 5
_BATCH_HOSTS = 500
# Past this many beyond those that gather, connections wait, and the backlog stays with the agents.
_SPARE_REPORTS = 2000

log = logging.getLogger(__name__)


class Ingest:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.accounts: dict[int, Account] = {}
        self._unstored, self._room = 0, asyncio.Event()
        self._published = b""

    def submit(self, connection: Connection, report: Report) -> Awaitable[None] | None:
        if self._is_full():
            return self._take_when_there_is_room(connection, report)
        self._take(connection, report)
        return None

    def _is_full(self) -> bool:
        return self._unstored >= _SPARE_REPORTS + MOST_UNSTORED * len(self.accounts)

    async def _take_when_there_is_room(self, connection: Connection, report: Report) -> None:
        while self._is_full():
            self._room.clear()
            await self._room.wait()
        if not connection.closing:
            self._take(connection, report)

    def _take(self, connection: Connection, report: Report) -> None:
        if (account := self.accounts.get(connection.host_id)) is None:
            account = self.accounts[connection.host_id] = Account(connection)
        account.connection = connection
        account.take(report)
        self._unstored += 1

    async def run(self) -> None:
        while True:
            await self._claim([each for each in self.accounts.values() if each.progress is None])
            if len(self.accounts) < _HOSTS_STORED_A_SECOND:
                await self.publish()
            due = self._due()
            if due:
                await self._store_or_part(due[:_BATCH_HOSTS])
            if len(due) <= _BATCH_HOSTS:
                await asyncio.sleep(_PAUSE_SECONDS * (1 if len(self.accounts) < _BATCH_HOSTS else 2))

    async def _claim(self, accounts: Sequence[Account]) -> None:
        if accounts:
            async with self._runtime.transaction() as session:
                claim, stored = await claim_accounts(session, [each.connection.host_id for each in accounts])
            for account in accounts:
                if account.connection.host_id in stored:
                    account.resume(stored[account.connection.host_id], claim)
                else:
                    self._forget(account)

    def _due(self) -> list[Account]:
        """Those that have waited longest come first."""
        now, wall_clock, due = time.monotonic(), time.time(), []
        gathered = now - min(len(self.accounts) // _HOSTS_STORED_A_SECOND, _LONGEST_GATHERING)
        for account in list(self.accounts.values()):
            if not account.unstored:
                if account.connection.closing and not account.is_fresh(wall_clock):
                    self._forget(account)
            elif account.progress and (
                account.waiting_since <= gathered
                or len(account.unstored) >= MOST_UNSTORED
                or account.watched_until > now
                or account.connection.closing
            ):
                due.append(account)
        return sorted(due, key=lambda account: account.waiting_since)

    async def publish(self) -> None:
        hosts = b"".join([each.latest.packed for each in self.accounts.values() if each.latest])
        if hosts != self._published:
            write = insert(LastSeconds).values(replica=self._runtime.id, time=time.time(), hosts=hosts)
            changes = {"time": write.excluded.time, "hosts": write.excluded.hosts}
            async with self._runtime.transaction() as session:
                await session.execute(
                    write.on_conflict_do_update(index_elements=["replica"], set_=changes)
                    if hosts
                    else delete(LastSeconds).filter_by(replica=self._runtime.id)
                )
            self._published = hosts

    async def _store_or_part(self, accounts: list[Account]) -> None:
        """Should a host's reports ever be unstorable, they cost that host's connection alone."""
        try:
            await self._store(accounts)
        except DATABASE_ERRORS:
            raise
        except Exception:
            if len(accounts) == 1:
                log.exception("the reports of %s cannot be stored", accounts[0].connection.name)
                accounts[0].connection.close(1011, "the reports cannot be stored")
                self._forget(accounts[0])
                return
            for half in (accounts[::2], accounts[1::2]):
                await self._claim(half)
                await self._store_or_part([account for account in half if account.progress])

    async def _store(self, accounts: list[Account]) -> None:
        taken = [(account, len(account.unstored), Checkpoint.of(account)) for account in accounts]
        began = time.monotonic()
        try:
            async with self._runtime.transaction() as session:
                stored = await store_checkpoints(session, [checkpoint for _, _, checkpoint in taken])
        except Exception:
            # The commit may have happened all the same, and only the stored accounts can tell.
            for account in accounts:
                account.give_up_claim()
            raise
        for account, count, checkpoint in taken:
            if checkpoint.host_id in stored:
                last = {report.boot_id: report.sequence for report in account.unstored[:count]}
                for boot_id, sequence in last.items():
                    account.connection.send(ReportsStored(boot_id=boot_id, sequence=sequence))
                del account.unstored[:count], account.growth[: len(checkpoint.growth)]
                account.waiting_since = began
                self._release(count)
            elif account.connection.closing:
                # The host has moved to another process, and sends all this there.
                self._forget(account)
            else:
                account.give_up_claim()

    def _forget(self, account: Account) -> None:
        del self.accounts[account.connection.host_id]
        self._release(len(account.unstored))

    def _release(self, reports: int) -> None:
        self._unstored -= reports
        self._room.set()


async def ingest_reports(runtime: Runtime) -> None:
    ingest = runtime.service(Ingest)
    runtime.service(AgentConnections).on(Report, ingest.submit)
    await ingest.run()


async def publish_last_seconds(runtime: Runtime) -> None:
    while True:
        await asyncio.sleep(seconds_until_phase(PUBLISHING_PHASE))
        await runtime.service(Ingest).publish()
