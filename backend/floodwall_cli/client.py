"""The REST API, as the commands use it. Importing httpx would double the time of a `block`."""

import json
import ssl
from collections.abc import Iterator
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib import request
from urllib.parse import urlencode

from .options import CommandError

_TIMEOUT_SECONDS = 60


class Refused(CommandError):
    """The server's problem document."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(problem["detail"])
        self.status: int = problem["status"]
        self.errors: list[dict[str, Any]] = problem.get("errors", [])


class Client:
    def __init__(self, server: str, token: str, ca_file: Path | None) -> None:
        self._server = server = server.strip().rstrip("/")
        if not server.startswith(("http://", "https://")):
            raise CommandError(f"--server takes a URL that starts with https:// or http://, not {server!r}")
        token = token.strip()
        if not (token and token.isascii() and token.isprintable()):
            raise CommandError("--token takes an API token, which is printable ASCII")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        # With only these handlers, no redirect is followed, and an error's body can be read like any other.
        self._opener = request.OpenerDirector()
        secure = request.HTTPSHandler(context=_trust(server, ca_file))
        for handler in (request.ProxyHandler(), request.HTTPHandler(), secure, request.UnknownHandler()):
            self._opener.add_handler(handler)

    def call(self, method: str, path: str, body: object = None, *, wait: float = 0, **query: Any) -> Any:
        """With `wait`, the server may take that much longer to answer."""
        given = {name: value for name, value in (query | {"wait": wait or None}).items() if value is not None}
        url = f"{self._server}/api/v1{path}?{urlencode(given)}".removesuffix("?")
        data = None if body is None else json.dumps(body).encode()
        try:
            asked = request.Request(url, data, self._headers, method=method)
            with self._opener.open(asked, timeout=_TIMEOUT_SECONDS + wait) as response:
                status, kind, reply = response.status, response.headers.get_content_type(), response.read()
        except (OSError, HTTPException, ValueError) as error:
            hint = ": name its CA with --ca-file" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise CommandError(
                f"cannot reach {self._server}: {getattr(error, 'reason', error)}{hint}"
            ) from None
        if kind == "application/problem+json":
            raise Refused(json.loads(reply))
        if status // 100 != 2 or kind != "application/json":
            raise CommandError(f"{self._server} gave status {status}, and no Floodwall reply")
        return json.loads(reply)

    def items(self, path: str) -> Iterator[Any]:
        page = self.call("GET", path)
        yield from page["items"]
        while page["next"]:
            page = self.call("GET", path, cursor=page["next"])
            yield from page["items"]


def _trust(server: str, ca_file: Path | None) -> ssl.SSLContext:
    if server.startswith("http://"):
        # Reading the system's certificates would take longer than the whole request.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise CommandError(f"--ca-file {ca_file} cannot be used: {error.strerror}") from None
