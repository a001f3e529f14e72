"""The engine, the base of every table, and locks that hold across replicas."""

from datetime import UTC, datetime
from typing import Any

import orjson
from sqlalchemy import JSON, URL, BigInteger, DateTime, MetaData, Text, func, make_url, select
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase

# Without these, a database host that vanishes holds its connections, and whoever waits on them, for hours.
CONNECTION_OPTIONS: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "application_name": "floodwall",
    "client_encoding": "utf8",
}
_SESSION_SETTINGS = (
    "timezone=UTC",
    "jit=off",
    # So that the database frees the locks of a replica whose machine has vanished.
    "tcp_keepalives_idle=10",
    "tcp_keepalives_interval=5",
    "tcp_keepalives_count=3",
)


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


def driver_url(database_url: str) -> URL:
    return make_url(database_url).set(drivername="postgresql+psycopg")


def libpq_url(database_url: str) -> str:
    return make_url(database_url).set(drivername="postgresql").render_as_string(hide_password=False)


def create_engine(database_url: str) -> AsyncEngine:
    url = driver_url(database_url)
    options = [*url.normalized_query.get("options", ()), *(f"-c {setting}" for setting in _SESSION_SETTINGS)]
    return create_async_engine(
        url,
        pool_size=10,
        max_overflow=10,
        pool_pre_ping=True,
        hide_parameters=True,
        json_serializer=orjson.dumps,
        json_deserializer=orjson.loads,
        connect_args={**CONNECTION_OPTIONS, "options": " ".join(options)},
    )


async def lock(session: AsyncSession, name: str) -> None:
    """Wait for a named lock, and hold it until the transaction ends."""
    await session.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(name, 0))))
