"""Asking hosts something, whichever replica holds their connections."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Generic, NamedTuple, TypeVar

import orjson
from sqlalchemy import delete, exists, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncSession

from floodwall_policy.wire.bans import BanReply, BanRequest
from floodwall_policy.wire.messages import read_server_message
from floodwall_policy.wire.report import Samples
from floodwall_policy.wire.snapshot import SampleRequest

from ..core.bus import notify
from ..core.jobs import once_every
from ..core.runtime import Runtime
from ..hosts.tables import Host
from .connections import AgentConnections, Connection
from .tables import HostReply

R = TypeVar("R", Samples, BanReply)

_REQUESTS, _REPLIES = "host_requests", "host_replies"
# A notice holds 8,000 bytes.
_HOSTS_IN_A_NOTICE = 400
_ANY_REQUEST = exists(HostReply.host_id)


class Answer(NamedTuple, Generic[R]):
    host: str
    time: datetime
    reply: R


async def ask_hosts(
    runtime: Runtime,
    host_ids: Collection[int],
    request: SampleRequest | BanRequest,
    kind: type[R],
    seconds: float,
) -> dict[int, Answer[R]]:
    """The replies that come in time, by host. No database connection is held meanwhile."""
    if not (ids := list(host_ids)):
        return {}
    mine = HostReply.request_id == request.id
    with runtime.bus.subscribe(_REPLIES) as replies:
        async with runtime.transaction() as session:
            await session.execute(insert(HostReply), [{"request_id": request.id, "host_id": h} for h in ids])
            for at in range(0, len(ids), _HOSTS_IN_A_NOTICE):
                notice = [ids[at : at + _HOSTS_IN_A_NOTICE], request.model_dump_json()]
                await notify(session, _REQUESTS, orjson.dumps(notice).decode())
        awaited = {f"{request.id} {host_id}" for host_id in ids}
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while awaited:
                    awaited -= await replies.wait(seconds)
    async with runtime.transaction() as session:
        answered = select(Host.id, Host.name, HostReply.time, HostReply.message).where(mine)
        rows = (await session.execute(answered.join(Host, Host.id == HostReply.host_id))).all()
        await session.execute(delete(HostReply).where(mine))
    found = (row for row in rows if row.message)
    return {row.id: Answer(row.name, row.time, kind.model_validate_json(row.message)) for row in found}


async def _forget_requests(session: AsyncSession) -> None:
    """Those whose asker died while it waited."""
    await session.execute(delete(HostReply).where(HostReply.time < func.now() - timedelta(minutes=1)))


async def forget_old_requests(runtime: Runtime) -> None:
    await once_every(runtime, "forget requests", 60, _forget_requests, only_while=_ANY_REQUEST)


async def store_reply(runtime: Runtime, connection: Connection, reply: Samples | BanReply) -> None:
    asked = (HostReply.request_id == reply.request_id) & (HostReply.host_id == connection.host_id)
    write = update(HostReply).where(asked).values(message=reply.model_dump_json().encode(), time=func.now())
    async with runtime.transaction() as session:
        if await session.scalar(write.returning(HostReply.host_id)):
            await notify(session, _REPLIES, f"{reply.request_id} {connection.host_id}")


async def relay_requests(runtime: Runtime) -> None:
    connections = runtime.service(AgentConnections)
    connections.on(BanReply, lambda connection, reply: store_reply(runtime, connection, reply))
    connections.on(Samples, lambda connection, reply: store_reply(runtime, connection, reply.bounded()))
    with runtime.bus.subscribe(_REQUESTS) as requests:
        while True:
            for host_ids, text in map(orjson.loads, await requests.wait(60)):
                if request := read_server_message(text):
                    for connection in filter(None, map(connections.by_host.get, host_ids)):
                        connection.send(request)
