"""`floodwall serve`. The server is imported only when it runs, since the plain install lacks its packages."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer


def _option(name: str, text: str, metavar: str | None = None) -> Any:
    variable = f"FLOODWALL_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=text, metavar=metavar)


def default_data_dir() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/floodwall")
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "floodwall"


def _fail(message: str) -> typer.Exit:
    typer.echo(f"floodwall: {message}", err=True)
    return typer.Exit(1)


def serve(
    listen: Annotated[
        str, _option("listen", "Any address but loopback gets TLS.", "HOST:PORT")
    ] = "127.0.0.1:8080",
    data_dir: Annotated[
        Path | None, _option("data-dir", "By default /var/lib/floodwall, or ~/.local/share/floodwall.", "DIR")
    ] = None,
    database_url: Annotated[
        str | None,
        _option("database-url", "Without it, a private PostgreSQL runs in the data folder.", "URL"),
    ] = None,
    admin_token: Annotated[
        str | None, _option("admin-token", "Make this an admin's API token.", "TOKEN")
    ] = None,
    tls_cert: Annotated[
        Path | None, _option("tls-cert", "Your certificate and its chain, as PEM.", "FILE")
    ] = None,
    tls_key: Annotated[Path | None, _option("tls-key", "The certificate's key.", "FILE")] = None,
    tls: Annotated[bool, _option("tls", "Speak TLS on loopback too.")] = False,
    plain_http: Annotated[bool, _option("plain-http", "Speak no TLS, because a proxy does.")] = False,
    public_url: Annotated[
        str | None, _option("public-url", "Where people and hosts reach the server.", "URL")
    ] = None,
    trusted_proxies: Annotated[
        str, _option("trusted-proxies", "The addresses whose X-Forwarded headers count.", "CIDR,...")
    ] = "127.0.0.1,::1",
    reset_admin: Annotated[bool, _option("reset-admin", "Print a link that sets admin's password.")] = False,
) -> None:
    """Run the server: the dashboard, the REST API and the agents' link."""
    try:
        from floodwall_server.hosting import serve as server
        from floodwall_server.hosting.errors import StartError
    except ModuleNotFoundError as error:
        raise _fail(f"the server needs {error.name}: install floodwall[server]") from None
    options = server.Options(
        listen=listen,
        data_dir=(data_dir or default_data_dir()).absolute(),
        database_url=database_url,
        admin_token=admin_token,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls=tls,
        plain_http=plain_http,
        public_url=public_url,
        trusted_proxies=trusted_proxies,
        reset_admin=reset_admin,
    )
    try:
        server.serve(options)
    except StartError as error:
        raise _fail(str(error)) from None
