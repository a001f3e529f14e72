"""One real PostgreSQL for the whole run, and for each test a database and a server of its own."""

from itertools import count

import psycopg
import pytest
from argon2 import PasswordHasher
from server_support.replica import Replica

from floodwall_server.accounts import passwords
from floodwall_server.hosting.migrate import migrate
from floodwall_server.hosting.postgres import PrivatePostgres

_numbers = count()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    quick = {"fsync": "off", "full_page_writes": "off", "wal_compression": "off"}
    with PrivatePostgres(tmp_path_factory.mktemp("database"), quick) as running:
        migrate(running.url())
        yield running


@pytest.fixture
def new_database(postgres):
    """Gives the URL of a new database: a migrated one, or an empty one from `template0`."""
    names = []

    def create(template="floodwall"):
        names.append(f"test_{next(_numbers)}")
        admin.execute(f"CREATE DATABASE {names[-1]} TEMPLATE {template}")
        return postgres.url(names[-1])

    with psycopg.connect(postgres.url("postgres"), autocommit=True) as admin:
        yield create
        for name in names:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def database_url(new_database):
    return new_database()


@pytest.fixture
def server(database_url):
    with Replica(database_url) as replica:
        yield replica


@pytest.fixture
def second_server(database_url):
    with Replica(database_url) as replica:
        yield replica


@pytest.fixture
def quick_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher(time_cost=1, memory_cost=64))


@pytest.fixture
def api(server):
    """An admin's client."""
    return server.api
