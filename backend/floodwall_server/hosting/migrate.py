"""Bringing the database's schema up to date, once, however many replicas start together."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, NullPool, create_engine, text

from ..core.database import CONNECTION_OPTIONS, driver_url
from .errors import StartError

_PACKAGE = Path(__file__).parents[1]


def alembic_config(connection: Connection) -> Config:
    packaged = _PACKAGE / "migrations"
    scripts = packaged if packaged.is_dir() else _PACKAGE.parents[1] / "migrations"
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    return config


def migrate(database_url: str) -> None:
    engine = create_engine(driver_url(database_url), poolclass=NullPool, connect_args=CONNECTION_OPTIONS)
    with engine.begin() as connection:
        connection.execute(text("SELECT pg_advisory_xact_lock(hashtextextended('migrations', 0))"))
        try:
            command.upgrade(alembic_config(connection), "heads")
        except CommandError as error:
            raise StartError(f"the database is from a newer Floodwall than this one ({error})") from None
