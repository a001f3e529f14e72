"""Reading a request's body, within the stated limits."""

from typing import Any

import orjson
from fastapi import Request
from starlette.types import Message

from floodwall_policy import limits

from .problems import Problem, invalid

BODY_BYTES = limits.DOCUMENT_BYTES


def bounded(request: Request, limit: int) -> Request:
    """The same request, whose body gives a 413 at its first byte past the limit."""
    declared, received = request.headers.get("content-length", "0"), 0

    def check(size: int) -> None:
        if size > limit:
            raise Problem(413, f"the body may hold at most {limit:,} bytes")

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    check(int(declared))
    return Request(request.scope, receive)


class _ParsedRequest(Request):
    """Shows FastAPI a body that is already read, as JSON."""

    def __init__(self, request: Request, raw: bytes, data: Any) -> None:
        others = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*others, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._body, self._json = raw, data


async def with_parsed_body(request: Request) -> Request:
    raw = await request.body()
    try:
        return _ParsedRequest(request, raw, orjson.loads(raw) if raw else None)
    except orjson.JSONDecodeError as error:
        raise invalid("", str(error)) from None
