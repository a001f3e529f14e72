"""One replica from start to stop: its socket, its database, its certificate and its first words."""

import asyncio
import gc
import logging
import re
import resource
import signal
import socket
import ssl
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import uvloop
from pyroute2 import IPRoute
from sqlalchemy import exc, make_url

from ..app import create_app
from ..auth.bootstrap import SETUP_LINK_LIFETIME, install_admin_token, new_setup_token
from ..core.config import Config
from ..core.runtime import Runtime, first_line
from .errors import StartError
from .migrate import migrate
from .postgres import PrivatePostgres
from .server import http_server
from .tls import Authority, load_authority

_RENEWAL_SECONDS = 30 * 86400
_STRONG_TOKEN_CHARACTERS = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    listen: str
    data_dir: Path
    database_url: str | None
    admin_token: str | None
    tls_cert: Path | None
    tls_key: Path | None
    tls: bool
    plain_http: bool
    public_url: str | None
    trusted_proxies: str
    reset_admin: bool


def serve(options: Options) -> None:
    """Run until SIGINT or SIGTERM."""
    _check(options)
    _prepare_process()
    tls = _operators_certificate(options)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(options.listen))
        try:
            url = options.database_url or stack.enter_context(PrivatePostgres(options.data_dir)).url()
            migrate(url)
            uvloop.run(_run(options, url, listener, tls))
        except exc.DBAPIError as error:
            raise StartError(f"cannot use the database: {first_line(error)}") from None
        except OSError as error:
            raise StartError(f"cannot use {error.filename or options.data_dir}: {error.strerror}") from None


def _check(options: Options) -> None:
    if bool(options.tls_cert) != bool(options.tls_key):
        raise StartError("--tls-cert and --tls-key go together")
    if options.plain_http and (options.tls_cert or options.tls):
        raise StartError("--plain-http cannot go with --tls or --tls-cert")
    if options.public_url and not re.fullmatch(r"https?://[^/?#@\s]+/?", options.public_url):
        raise StartError("--public-url takes a scheme and a host, such as https://floodwall.example.com")
    if options.database_url:
        try:
            is_postgres = make_url(options.database_url).get_backend_name() in ("postgresql", "postgres")
        except (exc.ArgumentError, ValueError):
            is_postgres = False
        if not is_postgres:
            raise StartError("--database-url takes a URL such as postgresql://USER:PASSWORD@HOST/DATABASE")


def _prepare_process() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("floodwall_server").setLevel(logging.INFO)
    # Each host holds a socket, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Uvicorn raises the signal again once it has stopped, and the private database must still be shut down.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    # Full collections would otherwise walk every imported module, each time the fleet's reports pile up.
    gc.freeze()
    gc.set_threshold(20_000)


def _listen(address: str) -> socket.socket:
    host, colon, port = address.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and int(port) < 2**16):
        raise StartError(f"--listen takes HOST:PORT, such as 127.0.0.1:8080 or [::]:8443, not {address!r}")
    try:
        family, *_, where = socket.getaddrinfo(host.strip("[]") or "0.0.0.0", port, type=socket.SOCK_STREAM)[
            0
        ]
        return socket.create_server(where, family=family, backlog=4096, dualstack_ipv6=where[0] == "::")
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise StartError(f"cannot listen on {address}: {cause}") from None


def _operators_certificate(options: Options) -> ssl.SSLContext | None:
    if options.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
    except OSError as error:
        cause = (
            "they are not a PEM certificate and its unencrypted key"
            if isinstance(error, ssl.SSLError)
            else error.strerror
        )
        raise StartError(f"cannot use {options.tls_cert} and {options.tls_key}: {cause}") from None
    return context


def _own_names(options: Options) -> list[str]:
    with IPRoute() as netlink:
        addresses = [found.get("local") or found.get("address") for found in netlink.get_addr()]
    listed = options.listen.rpartition(":")[0].strip("[]")
    names = {
        "localhost",
        socket.gethostname(),
        listed,
        urlsplit(options.public_url or "").hostname,
        *addresses,
    }
    return sorted(name for name in names if name and name not in ("0.0.0.0", "::"))


async def _keep_certified(authority: Authority, context: ssl.SSLContext, names: list[str]) -> None:
    while True:
        await asyncio.sleep(_RENEWAL_SECONDS)
        authority.issue(context, names)


async def _first_steps(
    options: Options, database_url: str, own_ca: bool
) -> tuple[Authority | None, str | None]:
    runtime = Runtime(Config(database_url))
    try:
        async with runtime.transaction() as session:
            if options.admin_token:
                if len(options.admin_token) < _STRONG_TOKEN_CHARACTERS:
                    log.warning("--admin-token is short enough to guess: use `openssl rand -hex 24`")
                await install_admin_token(session, options.admin_token.strip())
            setup_token = await new_setup_token(session, always=options.reset_admin)
            return await load_authority(session) if own_ca else None, setup_token
    finally:
        await runtime.engine.dispose()


async def _run(
    options: Options, database_url: str, listener: socket.socket, tls: ssl.SSLContext | None
) -> None:
    host, port = listener.getsockname()[:2]
    own_ca = tls is None and (options.tls or not (options.plain_http or ip_address(host).is_loopback))
    authority, setup_token = await _first_steps(options, database_url, own_ca)
    notes, renewal = [], None
    if authority:
        tls, names = (
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
            await asyncio.to_thread(_own_names, options),
        )
        authority.issue(tls, names)
        renewal = asyncio.create_task(_keep_certified(authority, tls, names))
        options.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (options.data_dir / "ca.pem").write_text(authority.pem)
        notes.append(f"Its certificate is signed by its own CA: {options.data_dir / 'ca.pem'}")

    public_url = options.public_url.rstrip("/") if options.public_url else None
    shown = socket.gethostname() if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    url = public_url or f"{'https' if tls else 'http'}://{shown}:{port}"
    if setup_token:
        notes.append(
            f"Set the password of `admin` (once, within {SETUP_LINK_LIFETIME}): {url}/setup#{setup_token}"
        )
    app = create_app(Config(database_url, authority.pin if authority else None, public_url))
    print(f"Floodwall is at {url}", *notes, sep="\n", flush=True)
    await http_server(app, tls, options.trusted_proxies).serve([listener])
    if renewal:
        renewal.cancel()
