"""The framing of netlink messages and their attributes. pyroute2 is far too slow for a dump each second."""

from collections.abc import Iterator
from struct import Struct

Attributes = dict[int, bytes]

# The flags of a request.
ACKNOWLEDGE, DUMP = 0x4, 0x300
_REQUEST = 0x1

_HEADER = Struct("=IHH8x")
_ATTRIBUTE = Struct("=HH")


def request(kind: int, flags: int, body: bytes) -> bytes:
    return _HEADER.pack(_HEADER.size + len(body), kind, _REQUEST | flags) + body


def each_message(datagram: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The type, flags and body of each."""
    cursor = 0
    while cursor < len(datagram):
        size, kind, flags = _HEADER.unpack_from(datagram, cursor)
        yield kind, flags, datagram[cursor + _HEADER.size : cursor + size]
        cursor += (size + 3) & ~3


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(len(value) + 4, kind) + value + bytes(-len(value) % 4)


def each_attribute(data: bytes) -> Iterator[tuple[int, bytes]]:
    cursor = 0
    while cursor < len(data):
        size, kind = _ATTRIBUTE.unpack_from(data, cursor)
        yield kind & 0x3FFF, data[cursor + 4 : cursor + size]
        cursor += (size + 3) & ~3


def attributes(data: bytes) -> Attributes:
    return dict(each_attribute(data))
