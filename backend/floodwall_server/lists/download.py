"""Fetching a feed, within caps on size and time, and only from addresses that are allowed."""

import asyncio
import ssl
from collections.abc import Sequence
from typing import NamedTuple

import httpx

from floodwall_policy import limits

from ..outbound import OutboundRefused, checked_addresses

SECONDS = 60
_REDIRECTS = 5


class DownloadError(Exception):
    """The message never holds the URL, which may carry a key."""


class Reply(NamedTuple):
    """`body` is None when the publisher says that nothing has changed."""

    body: bytes | None
    etag: str | None
    last_modified: str | None


class _CheckedTransport(httpx.AsyncHTTPTransport):
    """Checks each request's target, redirects too, and connects to the very address that was checked."""

    def __init__(self, allowed_networks: Sequence[str]) -> None:
        # A kept connection is known by its address, so it could be reused for a name that it never proved.
        super().__init__(
            verify=ssl.create_default_context(), limits=httpx.Limits(max_keepalive_connections=0)
        )
        self._allowed_networks = allowed_networks

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        # The client takes any number for a port, and the socket then fails with an error that is not HTTP's.
        if not 0 <= (request.url.port or 0) < 2**16:
            raise DownloadError("the publisher redirects to a port that does not exist")
        host = request.url.raw_host.decode()
        *others, last = await checked_addresses(host, self._allowed_networks)
        for address in others:
            try:
                return await self._send(request, host, address)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await self._send(request, host, last)

    async def _send(self, request: httpx.Request, host: str, address: str) -> httpx.Response:
        url, extensions = request.url.copy_with(host=address), {**request.extensions, "sni_hostname": host}
        pinned = httpx.Request(request.method, url, headers=request.headers, extensions=extensions)
        return await super().handle_async_request(pinned)


async def download(
    url: str, allowed_networks: Sequence[str], etag: str | None = None, last_modified: str | None = None
) -> Reply:
    conditions = {"If-None-Match": etag, "If-Modified-Since": last_modified}
    headers = {"User-Agent": "Floodwall"} | {name: value for name, value in conditions.items() if value}
    client = httpx.AsyncClient(
        transport=_CheckedTransport(allowed_networks),
        follow_redirects=True,
        max_redirects=_REDIRECTS,
        timeout=httpx.Timeout(SECONDS, connect=10),
        trust_env=False,
        event_hooks={"response": [_skip_redirect_body]},
    )
    try:
        async with asyncio.timeout(SECONDS), client, client.stream("GET", url, headers=headers) as response:
            if response.status_code == 304 and (etag or last_modified):
                return Reply(None, etag, last_modified)
            if response.status_code != 200:
                raise DownloadError(f"the publisher answered with status {response.status_code}")
            validators = (response.headers.get(name, "") for name in ("etag", "last-modified"))
            return Reply(
                await _bounded_body(response), *(v if v and v.isascii() else None for v in validators)
            )
    except (TimeoutError, httpx.TimeoutException):
        raise DownloadError(f"the publisher did not answer within {SECONDS} seconds") from None
    except (OutboundRefused, httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise DownloadError(str(error) or "the connection failed") from None


async def _skip_redirect_body(response: httpx.Response) -> None:
    """The client would read it whole, whatever its size."""
    if response.has_redirect_location and isinstance(response.stream, httpx.AsyncByteStream):
        await response.stream.aclose()
        response.stream = httpx.ByteStream(b"")


async def _bounded_body(response: httpx.Response) -> bytes:
    too_large = DownloadError(f"the reply is larger than {limits.LIST_FILE_BYTES >> 20} MiB")
    if int(response.headers.get("content-length", 0)) > limits.LIST_FILE_BYTES:
        raise too_large
    # Each further layer of compression would multiply what one chunk unpacks to.
    if "," in response.headers.get("content-encoding", ""):
        raise DownloadError("the reply is compressed more than once")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limits.LIST_FILE_BYTES:
            raise too_large
    return bytes(body)
