"""Tells the jobs when they have something to do. One query a second asks for all of them.

A job's condition may hold when there is no work, but never the other way round.
"""

import asyncio

from sqlalchemy import ColumnElement, Select, select

from .runtime import Runtime

Condition = ColumnElement[bool]

_EVERY_SECONDS = 1


class Lookout:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._holds: dict[Condition, bool] = {}
        self._query: Select[*tuple[bool, ...]] = select()
        self._looked = asyncio.Event()
        self._failure: Exception | None = None

    async def until(self, condition: Condition) -> None:
        """It raises what a look has raised, so that a job knows of an outage as if it had asked itself.

        Conditions are told apart by identity, so make each only once.
        """
        if condition not in self._holds:
            self._holds[condition] = False
            self._query = select(*self._holds)
        while not self._holds[condition]:
            await self._looked.wait()
            if self._failure:
                raise self._failure

    async def run(self) -> None:
        while True:
            asked, query, self._failure = list(self._holds), self._query, None
            try:
                async with self._runtime.engine.connect() as connection:
                    self._holds.update(zip(asked, (await connection.execute(query)).one(), strict=True))
            except Exception as error:
                self._failure = error
                raise
            finally:
                self._looked.set()
                self._looked.clear()
            await asyncio.sleep(_EVERY_SECONDS)


async def look_out(runtime: Runtime) -> None:
    await runtime.service(Lookout).run()
