"""Cursor paging. A cursor is the key of the last item given, so no item is missed or repeated."""

from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel, Field
from sqlalchemy import Select
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import InstrumentedAttribute

from .problems import invalid
from .schemas import SearchText

T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Send this as `cursor` for the next page. It is null on the last.")


class Pager:
    def __init__(self, cursor: str | None, limit: int) -> None:
        self.cursor, self.limit = cursor, limit

    async def fetch(
        self,
        session: AsyncSession,
        query: Select[T],
        key: InstrumentedAttribute[Any],
        *,
        descending: bool = False,
    ) -> tuple[list[T], str | None]:
        """One page of a query for one table's rows, in the order of a unique text or integer column."""
        if self.cursor:
            last = self._number(self.cursor) if key.type.python_type is int else self.cursor
            query = query.where(key < last if descending else key > last)
        rows = list(
            await session.scalars(query.order_by(key.desc() if descending else key).limit(self.limit + 1))
        )
        page = rows[: self.limit]
        return page, str(getattr(page[-1], key.key)) if len(rows) > self.limit else None

    @staticmethod
    def _number(cursor: str) -> int:
        if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 19):
            raise invalid("cursor", "send the `next` of the previous page")
        return int(cursor)


async def _pager(
    cursor: Annotated[SearchText | None, Query(description="The `next` of the previous page.")] = None,
    limit: Annotated[int, Query(ge=1, le=5000)] = 200,
) -> Pager:
    return Pager(cursor, limit)


Paging = Annotated[Pager, Depends(_pager)]
