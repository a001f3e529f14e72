import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import pytest

from floodwall_server.hosting.postgres import PrivatePostgres

QUICK = {"fsync": "off"}


def test_it_runs_in_a_long_and_closed_path_and_opens_nothing_up(tmp_path):
    closed = tmp_path / ("a name with spaces, 'quotes' and é " * 5)
    closed.mkdir(mode=0o700)
    with PrivatePostgres(closed / "data", QUICK) as postgres, psycopg.connect(postgres.url()) as database:
        assert database.execute("SHOW listen_addresses").fetchone() == ("",)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (closed, closed / "data", postgres.folder)} == {
        0o700
    }

    # After a crash of the machine, the lock file may name a process that is alive and is not PostgreSQL.
    (postgres.folder / "data/postmaster.pid").write_text("1\n")
    with PrivatePostgres(closed / "data", QUICK) as postgres, psycopg.connect(postgres.url()) as database:
        assert database.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.kernel
def test_it_runs_for_a_user_who_is_not_root():
    """Marked for root, which it takes to become another user."""
    script = """
import os, sys, pathlib, psycopg
from floodwall_server.hosting.postgres import PrivatePostgres
os.setgroups([]), os.setgid(65534), os.setuid(65534)
with PrivatePostgres(pathlib.Path(sys.argv[1]), {"fsync": "off"}) as postgres:
    psycopg.connect(postgres.url()).close()
"""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        subprocess.run([sys.executable, "-c", script, f"{folder}/data"], check=True, timeout=120)
        assert Path(folder, "data/postgres/data/PG_VERSION").stat().st_uid == 65534
