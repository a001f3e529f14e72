"""Options that several commands share. Each has an environment variable."""

from pathlib import Path
from typing import Annotated, Any

import typer


class CommandError(Exception):
    """Ends the command with this one line, and exit status 1."""


def option(name: str, text: str, metavar: str | None = None) -> Any:
    variable = f"FLOODWALL_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=text, metavar=metavar)


Server = Annotated[str, option("server", "The server's address.", "URL")]
Token = Annotated[str, option("token", "An API token.", "TOKEN")]
CaFile = Annotated[Path | None, option("ca-file", "The CA that signed the server's certificate.", "FILE")]
Wait = Annotated[int, option("wait", "How long to wait for the hosts. 0 does not wait.", "SECONDS")]
AsJson = Annotated[bool, option("json", "Print JSON.")]


def pairs(texts: list[str] | None, flag: str, form: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise CommandError(f"{flag} takes {form}, not {text!r}")
        found[key.strip()] = value.strip()
    return found


def warn(message: str) -> None:
    typer.echo(f"warning: {message}", err=True)
