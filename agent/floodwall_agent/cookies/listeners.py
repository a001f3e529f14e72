"""The TCP sockets that listen in the calling thread's namespace."""

import socket
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from ..kernel.nftables_reader import attributes

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP = 4, 20, 0x301
_LISTEN = 10
_INFO, _MEMORY, _UPPER_PROTOCOL = 2, 7, 19
_HEADER = Struct("=IHH8x")
_REQUEST = Struct("=BBBxI48x")
_SOCKET = Struct("!4xH66x")
_RECEIVE_BUFFER = Struct("=4xI")


class Listener(NamedTuple):
    port: int
    mptcp: bool
    receive_buffer: int


def read_listeners() -> frozenset[Listener]:
    """None are found on a kernel without sock_diag. The engines look again for each SYN, and stay right."""
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as diag:
            return frozenset(
                found for family in (socket.AF_INET, socket.AF_INET6) for found in _dump(diag, family)
            )
    except OSError:
        return frozenset()


def _dump(diag: socket.socket, family: int) -> Iterator[Listener]:
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _INFO - 1 | 1 << _MEMORY - 1, 1 << _LISTEN)
    diag.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP) + request)
    while True:
        data = diag.recv(1 << 16)
        while data:
            size, kind, _ = _HEADER.unpack_from(data)
            if kind != _BY_FAMILY:
                return
            body, data = data[_HEADER.size : size], data[size:]
            found = attributes(body[_SOCKET.size :])
            mptcp = b"mptcp" in found.get(_UPPER_PROTOCOL, b"")
            yield Listener(
                _SOCKET.unpack_from(body)[0], mptcp, _RECEIVE_BUFFER.unpack_from(found[_MEMORY])[0]
            )
