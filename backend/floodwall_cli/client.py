"""The REST API, as the commands use it."""

import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from .options import CommandError

_TIMEOUT_SECONDS = 120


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
        try:
            self._http = httpx.Client(
                base_url=f"{server}/api/v1",
                headers={"Authorization": f"Bearer {token}"},
                verify=_trust(server, ca_file),
                timeout=httpx.Timeout(_TIMEOUT_SECONDS, connect=10),
            )
        except httpx.InvalidURL as error:
            raise CommandError(f"--server: {error}") from None

    def call(self, method: str, path: str, body: object = None, *, wait: float = 0, **query: Any) -> Any:
        """With `wait`, the server may take that much longer to answer."""
        timeout = httpx.Timeout(_TIMEOUT_SECONDS + wait, connect=10)
        params = query | {"wait": wait} if wait else query
        try:
            response = self._http.request(method, path, json=body, params=params, timeout=timeout)
        except httpx.HTTPError as error:
            hint = ": name its CA with --ca-file" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise CommandError(f"cannot reach {self._server}: {error or 'no answer'}{hint}") from None
        kind = response.headers.get("content-type", "")
        if kind.startswith("application/problem+json"):
            raise Refused(response.json())
        if not (response.is_success and kind.startswith("application/json")):
            raise CommandError(f"{self._server} gave status {response.status_code}, and no Floodwall reply")
        return response.json()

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
