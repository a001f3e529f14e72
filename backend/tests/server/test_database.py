import asyncio
import os
import re
import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from server_support.populated import check_populated, populate
from server_support.replica import Replica, wait_for
from sqlalchemy import func, select, text
from sqlalchemy.exc import ProgrammingError

from floodwall_server.auth.tables import User
from floodwall_server.core.config import VERSION
from floodwall_server.core.database import Base, blocking_engine
from floodwall_server.core.jobs import PeriodicJob, once_every
from floodwall_server.hosting.errors import StartError
from floodwall_server.hosting.migrate import alembic_config, migrate
from floodwall_server.hosting.postgres import find_program
from floodwall_server.hosting.restore import restore

RELEASES = Path(__file__).parent / "releases"


def is_no_partition(name, kind, _):
    return not (kind == "table" and re.fullmatch(r"traffic_[a-z]+_(rest|\d+)", name))


def assert_schema_is_the_models(database_url):
    with blocking_engine(database_url).connect() as connection:
        assert len(ScriptDirectory.from_config(alembic_config(connection)).get_heads()) == 1
        context = MigrationContext.configure(
            connection, opts={"compare_server_default": True, "include_name": is_no_partition}
        )
        assert compare_metadata(context, Base.metadata) == []


def lasting_rows(database_url):
    """Of these tables, a migration may add columns and rows, but changes none."""
    tables = "users tokens audit_records settings hosts enrollment_tokens incident_events incident_samples"
    with blocking_engine(database_url).connect() as connection:
        return {
            name: connection.scalars(text(f"SELECT to_jsonb(t) FROM {name} t")).all()
            for name in tables.split()
        }


def test_the_migrations_make_what_the_models_describe(database_url):
    assert_schema_is_the_models(database_url)


def test_a_backup_of_a_running_server_restores_into_an_empty_database_only(server, new_database, tmp_path):
    populate(server, tmp_path)
    backup, cut, empty = tmp_path / "floodwall.dump", tmp_path / "cut.dump", new_database("template0")
    subprocess.run(
        [find_program("pg_dump"), "--format=custom", "--file", backup, server.database_url], check=True
    )
    cut.write_bytes(backup.read_bytes()[:-2000])

    with pytest.raises(StartError, match="needs an empty database"):
        restore(server.database_url, backup)
    with pytest.raises(StartError, match="cannot restore"):
        restore(empty, cut)
    restore(empty, backup)
    with Replica(empty) as restored:
        check_populated(restored)
    if os.environ.get("KEEP_BACKUP"):
        shutil.copy(backup, RELEASES / f"{VERSION}.dump")


@pytest.mark.parametrize("backup", sorted(RELEASES.glob("*.dump")), ids=lambda path: path.stem)
def test_the_database_of_each_release_still_opens(backup, new_database):
    url = new_database("template0")
    restore(url, backup)
    released = lasting_rows(url)
    migrate(url)
    for table, rows in lasting_rows(url).items():
        for row in released[table]:
            assert any(row.items() <= migrated.items() for migrated in rows), (table, row)
    assert_schema_is_the_models(url)
    with Replica(url) as upgraded:
        check_populated(upgraded)


def test_periodic_work_waits_for_its_condition_and_hears_of_a_failed_look(server, api):
    turns = []

    async def work(session):
        turns.append(await session.scalar(select(func.count()).select_from(User)))

    async def start(name, condition):
        return asyncio.create_task(once_every(server.runtime, name, 0.05, work, only_while=condition))

    users = select(func.count()).select_from(User).scalar_subquery()
    before = server.transact(lambda session: session.scalar(select(users)))
    met, waiting = (server.run(start(f"over {extra}", users > before + extra)) for extra in (0, 1))
    server.client_as("viewer")
    wait_for(lambda: len(turns) > 3)
    assert set(turns) == {before + 1}
    met.get_loop().call_soon_threadsafe(met.cancel)
    assert server.transact(lambda session: session.get(PeriodicJob, "over 1")) is None

    with psycopg.connect(server.database_url, autocommit=True) as admin:
        admin.execute("ALTER TABLE users RENAME TO absent")
        wait_for(waiting.done)
        admin.execute("ALTER TABLE absent RENAME TO users")
    assert isinstance(waiting.exception(), ProgrammingError)


def test_periodic_work_takes_each_turn_once_and_outlives_a_replica(server, second_server):
    turns = []

    async def start(replica):
        async def work(session):
            turns.append((await session.scalar(select(func.now())), replica))

        return asyncio.create_task(once_every(replica.runtime, "a test", 0.05, work))

    tasks = [replica.run(start(replica)) for replica in (server, second_server)]
    wait_for(lambda: len(turns) > 10)
    tasks[0].get_loop().call_soon_threadsafe(tasks[0].cancel)
    wait_for(lambda: all(replica is second_server for _, replica in turns[-5:]) and len(turns) > 20)
    tasks[1].get_loop().call_soon_threadsafe(tasks[1].cancel)
    wait_for(lambda: all(task.done() for task in tasks))
    assert min((later - earlier).total_seconds() for (earlier, _), (later, _) in pairwise(turns)) >= 0.05
