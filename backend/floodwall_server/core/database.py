"""The engine, the base of every table, and locks that hold across replicas."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, cast

import orjson
from psycopg import AsyncConnection, AsyncCursor, ProgrammingError
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    ColumnElement,
    DateTime,
    Engine,
    MetaData,
    NullPool,
    Text,
    any_,
    event,
    func,
    literal,
    select,
)
from sqlalchemy import cast as sql_cast
from sqlalchemy import create_engine as create_sync_engine
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase

POOL_SIZE = 20
_DRIVER = "postgresql+psycopg://"
# Without these, a database host that vanishes holds its connections, and whoever waits on them, for hours.
# Keepalives cover only an idle connection: one with data in flight takes the user timeout.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "application_name": "floodwall",
}
# A pooler refuses these as start-up options. The last four free the locks of a replica that has vanished.
_SESSION_SETTINGS = """
    SET timezone = UTC; SET jit = off;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 25000
"""


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "%(table_name)s_pkey",
            "fk": "%(table_name)s_%(column_0_name)s_fkey",
            "uq": "%(table_name)s_%(column_0_N_name)s_key",
            "ix": "%(table_name)s_%(column_0_N_name)s_idx",
        }
    )
    # JSON keeps the order of keys and takes any string. Ask for JSONB where a query looks inside.
    type_annotation_map = {
        int: BigInteger,
        str: Text,
        datetime: DateTime(timezone=True),
        dict[str, Any]: JSON(none_as_null=True),
    }


def now() -> datetime:
    return datetime.now(UTC)


def connection_parameters(database_url: str) -> dict[str, Any]:
    """What every connection is made with. libpq reads the URL, so it means what it means to psql."""
    # No message repeats the URL, which may hold a password.
    unreadable = ValueError(
        "takes a URL such as postgresql://USER:PASSWORD@HOST/DATABASE, with libpq's parameters, "
        "and with any %, /, @ or space in a value percent-encoded"
    )
    scheme, _, rest = database_url.partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise unreadable
    try:
        given = conninfo_to_dict(f"postgresql://{rest}")
    except (ProgrammingError, UnicodeError):
        raise unreadable from None
    if not re.fullmatch(r"[0-9,]*", str(given.get("port", ""))):
        raise unreadable
    names = [pair.partition("=")[0] for pair in rest.partition("?")[2].split("&")]
    if len(set(names)) < len(names):
        raise ValueError(
            "gives a parameter twice: write several hosts as postgresql://ONE:5432,OTHER:5432/DATABASE"
        )
    # Of several hosts, the first that answers may be a standby.
    primary = {"target_session_attrs": "read-write"} if "," in str(given.get("host")) else {}
    return {**_DEFAULTS, **primary, **given, "client_encoding": "utf8"}


def _set_up_session(connection: DBAPIConnection, _: object) -> None:
    connection.cursor().execute(_SESSION_SETTINGS)
    connection.commit()


def create_engine(database_url: str) -> AsyncEngine:
    engine = create_async_engine(
        _DRIVER,
        # A connection past the pool's size is closed after each use, and a new one costs many queries.
        pool_size=POOL_SIZE,
        max_overflow=0,
        # The connection that was used last has its statements prepared, and the catalogue cached.
        pool_use_lifo=True,
        pool_pre_ping=True,
        hide_parameters=True,
        json_serializer=orjson.dumps,
        json_deserializer=orjson.loads,
        connect_args=connection_parameters(database_url),
    )
    event.listen(engine.sync_engine, "connect", _set_up_session)
    return engine


def blocking_engine(database_url: str) -> Engine:
    """For work outside the event loop. It keeps no connection open."""
    engine = create_sync_engine(_DRIVER, poolclass=NullPool, connect_args=connection_parameters(database_url))
    event.listen(engine, "connect", _set_up_session)
    return engine


async def lock(session: AsyncSession, name: str) -> None:
    """Wait for a named lock, and hold it until the transaction ends."""
    await session.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(name, 0))))


async def binary_cursor(session: AsyncSession) -> AsyncCursor[Any]:
    """The driver's own, in the session's transaction, for COPY and for large arrays."""
    pooled = await (await session.connection()).get_raw_connection()
    return cast(AsyncConnection[Any], pooled.driver_connection).cursor(binary=True)


def among(column: ColumnElement[int], values: Collection[int]) -> ColumnElement[bool]:
    """`IN`, with one parameter however many values there are."""
    return column == any_(sql_cast(literal(f"{{{','.join(map(str, values))}}}"), ARRAY(BigInteger)))
