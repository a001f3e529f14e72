"""Established TCP connections on one port. The kernel picks them out, which /proc/net/tcp cannot."""

import socket
import struct
from collections.abc import Iterator

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_DUMP_REQUEST = 0x301
_ESTABLISHED = 1 << 1
_HEADER = struct.Struct("=IHHII")
_REQUEST = struct.Struct("=BBxxI2s46x")
_REPLY = struct.Struct("!4xHH16s16s")

# The peer's address and port, then this host's.
Connection = tuple[str, int, str, int]


def established_on(port: int) -> Iterator[Connection]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as diag:
        for family in (socket.AF_INET, socket.AF_INET6):
            request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ESTABLISHED, port.to_bytes(2))
            diag.send(
                _HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 0, 0) + request
            )
            for own_port, peer_port, own, peer in _replies(diag):
                yield _spell(family, peer), peer_port, _spell(family, own), own_port


def _replies(diag: socket.socket) -> Iterator[tuple[int, int, bytes, bytes]]:
    while True:
        data, offset = diag.recv(65536), 0
        while offset < len(data):
            length, kind, *_ = _HEADER.unpack_from(data, offset)
            if kind != _SOCK_DIAG_BY_FAMILY:
                return
            yield _REPLY.unpack_from(data, offset + _HEADER.size)
            offset += length


def _spell(family: socket.AddressFamily, address: bytes) -> str:
    return socket.inet_ntop(family, address[:4] if family == socket.AF_INET else address).removeprefix(
        "::ffff:"
    )
