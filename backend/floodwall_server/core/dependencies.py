"""What a route asks for: the replica's runtime, and one transaction that commits before the reply is sent."""

from collections.abc import AsyncIterator
from typing import Annotated, cast

from fastapi import Depends, Query
from sqlalchemy.ext.asyncio import AsyncSession
from starlette.requests import HTTPConnection, Request

from .runtime import Runtime


async def runtime_of(connection: HTTPConnection) -> Runtime:
    return cast(Runtime, connection.app.state.runtime)


CurrentRuntime = Annotated[Runtime, Depends(runtime_of)]


async def _public_url(runtime: CurrentRuntime, request: Request) -> str:
    return runtime.config.public_url or str(request.base_url).rstrip("/")


PublicUrl = Annotated[str, Depends(_public_url)]
DryRun = Annotated[bool, Query(description="Check everything and answer as usual, but keep nothing.")]


async def _transaction(runtime: CurrentRuntime) -> AsyncIterator[AsyncSession]:
    async with runtime.transaction() as session:
        yield session


async def _transaction_or_dry_run(
    runtime: CurrentRuntime, dry_run: DryRun = False
) -> AsyncIterator[AsyncSession]:
    async with runtime.sessions() as session:
        yield session
        await (session.flush() if dry_run else session.commit())


Db = Annotated[AsyncSession, Depends(_transaction, scope="function")]
WriteDb = Annotated[AsyncSession, Depends(_transaction_or_dry_run, scope="function")]
