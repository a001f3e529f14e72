import sys
from typing import NamedTuple

import pytest

from floodwall_cli.main import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def floodwall(monkeypatch, capsys):
    """Runs the command in this process. A failure's line, which Python prints at exit, goes into `err`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["floodwall", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        code = ended.value.code
        return Ran(1, out, f"{err}{code}\n") if isinstance(code, str) else Ran(code or 0, out, err)

    return run
