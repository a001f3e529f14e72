"""Builds Ethernet frames from fields, with right lengths and checksums."""

import struct
from functools import cache
from ipaddress import ip_address

from floodwall_policy.language.fields import FIELDS
from floodwall_policy.language.values import PROTOCOL_NAMES, PROTOCOLS, TCP_FLAGS

HOP_BY_HOP, ROUTING, FRAGMENT, DESTINATION = 0, 43, 44, 60

_address = cache(ip_address)


def checksum(data):
    """Each 16-bit word of a number counts once in its remainder by 0xFFFF, carries included."""
    number = int.from_bytes(data + b"\0" * (len(data) % 2))
    return -number % 0xFFFF if number else 0xFFFF


def frame(
    src="198.19.0.1",
    dst="198.18.0.2",
    protocol="udp",
    *,
    src_port=40000,
    dst_port=9,
    tcp_flags=("syn",),
    tcp_mss=None,
    tcp_options=b"",
    acknowledged=0,
    icmp_type=None,
    icmp_code=0,
    payload=b"",
    fragment="none",
    ident=1,
    vlans=(),
    ip_options=b"",
    extensions=(),
    cut=None,
    pad_to=0,
    pad_with=b"\0",
    dst_mac=b"\x02\0\0\0\0\x02",
    src_mac=b"\x02\0\0\0\0\x01",
    **numbers,
):
    """`fragment` may also be "atomic". `vlans` holds ids or (type, id), outermost first.

    `tcp_options` come before the MSS. `cut` keeps that many bytes of the transport header and its data, with
    the IP length to match. `pad_to` adds Ethernet padding. `numbers` are any other fields whose row has a
    `first_bit`.
    """
    source, destination = _address(src), _address(dst)
    number = PROTOCOLS.get(protocol, protocol)
    addresses = source.packed + destination.packed
    rows = [(FIELDS[name], value) for name, value in numbers.items()]

    def filled(header, protocol=None):
        bits = int.from_bytes(header)
        for row, value in rows:
            if PROTOCOL_NAMES.get(protocol) in row.protocols if row.protocols else protocol is None:
                shift = len(header) * 8 - row.first_bit[source.version == 6] - row.bits
                bits = bits & ~(row.highest << shift) | value << shift
        return bits.to_bytes(len(header))

    if number == 6:
        options = tcp_options + (b"" if tcp_mss is None else struct.pack("!BBH", 2, 4, tcp_mss))
        options += b"\0" * (-len(options) % 4)
        flags = tcp_flags if isinstance(tcp_flags, int) else sum(TCP_FLAGS[flag] for flag in tcp_flags)
        offset = (5 + len(options) // 4) << 4
        header = struct.pack(
            "!HHIIBBHHH", src_port, dst_port, ident, acknowledged, offset, flags, 64240, 0, 0
        )
        body = _with_checksum(filled(header, number) + options + payload, 16, addresses, number)
    elif number == 17:
        header = struct.pack("!HHHH", src_port, dst_port, 8 + len(payload), 0)
        body = _with_checksum(filled(header, number) + payload, 6, addresses, number)
    elif number in (1, 58):
        kind = (8 if number == 1 else 128) if icmp_type is None else icmp_type
        header = filled(struct.pack("!BBHI", kind, icmp_code, 0, ident), number)
        body = _with_checksum(header + payload, 2, addresses if number == 58 else None, number)
    else:
        body = struct.pack("!HHI", src_port, dst_port, 0) + payload
    body = body[:cut]

    if source.version == 4:
        ip_options += b"\0" * (-len(ip_options) % 4)
        size = 20 + len(ip_options)
        bits = {"first": 0x2000, "later": 185}.get(fragment, 0)
        fields = (0x40 | size // 4, 0, size + len(body), ident & 0xFFFF, bits, 64, number, 0)
        header = filled(struct.pack("!BBHHHBBH", *fields)) + addresses + ip_options
        packet = header[:10] + struct.pack("!H", checksum(header)) + header[12:] + body
    else:
        if fragment != "none":
            bits = {"first": 1, "later": 185 << 3, "atomic": 0}[fragment]
            body, number = struct.pack("!BBHI", number, 0, bits, ident) + body, FRAGMENT
        for kind in reversed(extensions):
            # An experimental routing type with no segments left, or a PadN option: both are skipped.
            filler = b"\xfd\0\0\0\0\0" if kind == ROUTING else b"\x01\x04\0\0\0\0"
            body, number = bytes((number, 0)) + filler + body, kind
        packet = filled(struct.pack("!IHBB", 6 << 28, len(body), number, 64)) + addresses + body

    tags = b"".join(struct.pack("!HH", *(tag if isinstance(tag, tuple) else (0x8100, tag))) for tag in vlans)
    ethertype = b"\x08\x00" if source.version == 4 else b"\x86\xdd"
    return (dst_mac + src_mac + tags + ethertype + packet).ljust(pad_to, pad_with)


def _with_checksum(segment, offset, addresses, protocol):
    pseudo = addresses + struct.pack("!HH", protocol, len(segment)) if addresses else b""
    return segment[:offset] + struct.pack("!H", checksum(pseudo + segment) or 0xFFFF) + segment[offset + 2 :]
