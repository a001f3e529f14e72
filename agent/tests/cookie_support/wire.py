"""Hand-made segments from an address that nobody has, and the host's replies to them."""

import socket
import struct
from contextlib import suppress

import dpkt
from policy_support.frames import frame

from .site import until

STRANGER = {4: "198.19.7.7", 6: "fd00:7::7"}
_ALL_PROTOCOLS, _RECEIVE_BUFFER_FORCE = 3, 33
_PACKET_LEVEL, _AUXILIARY_DATA = 263, 8
_CLIENT_ISN = 1000


class Wire:
    def __init__(self, site):
        self.host = site.host
        self._tap = site.enter_context(
            site.host.peer.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS))
        )
        self._tap.setsockopt(socket.SOL_SOCKET, _RECEIVE_BUFFER_FORCE, 32 << 20)
        self._tap.setblocking(False)
        self._tap.setsockopt(_PACKET_LEVEL, _AUXILIARY_DATA, 1)
        self._replies, self._tags = [], {}

    def syn(self, port, source_port=40000, family=4, **fields):
        destination = self.host.ipv4 if family == 4 else self.host.ipv6
        fields = {
            "src": STRANGER[family],
            "dst": destination,
            "ident": _CLIENT_ISN,
            "tcp_mss": 1460,
            **fields,
        }
        return frame(
            protocol="tcp", src_port=source_port, dst_port=port, src_mac=self.host.peer_mac, **fields
        )

    def ack(self, port, cookie, source_port=40000, family=4):
        built = self.syn(port, source_port, family, tcp_flags=["ack"], ident=_CLIENT_ISN + 1, tcp_mss=None)
        parsed = dpkt.ethernet.Ethernet(built)
        parsed.data.data.ack, parsed.data.data.sum = (cookie + 1) % 2**32, 0
        if family == 4:
            parsed.data.sum = 0
        return bytes(parsed)

    def send(self, *frames):
        self.host.send(frames)

    def syn_acks(self):
        """The IP packets of all the SYN-ACKs so far."""
        with suppress(BlockingIOError):
            while True:
                data, notes, *_ = self._tap.recvmsg(2000, 64)
                parsed = dpkt.ethernet.Ethernet(data)
                segment = getattr(packet := parsed.data, "data", None)
                if (
                    data[6:12] == self.host.mac
                    and isinstance(segment, dpkt.tcp.TCP)
                    and segment.flags & 0x12 == 0x12
                ):
                    self._replies.append(packet)
                    # The kernel moves the outermost tag out of the frame.
                    (outer,) = struct.unpack_from("=16xH", notes[0][2])
                    inner = [tag.id for tag in getattr(parsed, "vlan_tags", [])]
                    self._tags[segment.dport] = [outer, *inner] if outer else inner
        return self._replies

    def reply_to(self, source_port):
        def found():
            return [packet for packet in self.syn_acks() if packet.data.dport == source_port]

        return until(found, f"a SYN-ACK goes to port {source_port}")[0]

    def tags_of_reply(self, source_port):
        self.reply_to(source_port)
        return self._tags[source_port]

    def cookie(self, port, source_port=40000, family=4, **fields):
        self.send(self.syn(port, source_port, family, **fields))
        return self.reply_to(source_port).data.seq


def options_of(packet):
    return {kind: value for kind, value in dpkt.tcp.parse_opts(packet.data.opts) if kind > 1}
