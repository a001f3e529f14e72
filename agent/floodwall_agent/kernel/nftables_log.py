"""Receives the packets that nftables rules log to a group."""

import errno
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from .messages import attribute, attributes
from .netfilter import NetfilterSocket
from .nftables import NftablesError

_PACKET, _CONFIGURE = 4 << 8, 4 << 8 | 1
_COMMAND, _MODE, _TIMEOUT = 1, 2, 4
_BIND, _COPY_PACKET = 1, 2
_PACKET_HEADER, _PAYLOAD, _PREFIX, _LINK_HEADER, _VLAN = 1, 9, 10, 16, 20
_VLAN_TYPE, _VLAN_TCI = 1, 2
# Far from the low numbers that people pick for ulogd.
_GROUPS = range(0xF100, 0xF500)
_SO_RCVBUFFORCE = 33
_BUFFER_BYTES = 8 << 20


class LoggedPacket(NamedTuple):
    prefix: str
    # The addresses are zero where the device has none.
    ethernet_header: bytes
    packet: bytes


class PacketLog(NetfilterSocket):
    """Listens to a group that nobody else does, and keeps `size` bytes of each packet."""

    def __init__(self, size: int) -> None:
        super().__init__()
        with suppress(PermissionError):
            self.socket.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
        mode = attribute(_MODE, size.to_bytes(4) + bytes((_COPY_PACKET, 0)))
        # Packets travel in batches, each of which waits a hundredth of a second at most.
        mode += attribute(_TIMEOUT, (1).to_bytes(4))
        for self.group in _GROUPS:
            try:
                self.ask(_CONFIGURE, 0, attribute(_COMMAND, bytes((_BIND,))) + mode, resource=self.group)
            except OSError as error:
                refusal = error
                # A group that is taken gives EPERM.
                if error.errno != errno.EPERM:
                    break
            else:
                return
        self.close()
        raise NftablesError(f"cannot receive packets from nftables: {refusal.strerror}")

    def drain(self) -> Iterator[LoggedPacket]:
        while True:
            try:
                messages = list(self.receive(socket.MSG_DONTWAIT))
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno == errno.ENOBUFS:
                    continue
                raise
            yield from (_read_packet(body) for kind, _, body in messages if kind == _PACKET)


def _read_packet(body: bytes) -> LoggedPacket:
    fields = attributes(body[4:])
    link = fields.get(_LINK_HEADER, b"")
    vlan = attributes(fields.get(_VLAN, b""))
    tag = vlan.get(_VLAN_TYPE, b"") + vlan.get(_VLAN_TCI, b"")
    header = (link[:12] if len(link) == 14 else bytes(12)) + tag + fields[_PACKET_HEADER][:2]
    prefix = fields.get(_PREFIX, b"").rstrip(b"\0").decode(errors="replace")
    return LoggedPacket(prefix, header, fields.get(_PAYLOAD, b""))
