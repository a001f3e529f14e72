import stat

import psycopg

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
