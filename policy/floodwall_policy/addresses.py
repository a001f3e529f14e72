"""Addresses, networks and ranges as text and as integers."""

import socket
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .ranges import Range, Ranges, merge

Family = Literal[4, 6]
FAMILIES: tuple[Family, ...] = (4, 6)
BITS: dict[Family, int] = {4: 32, 6: 128}


class Span(NamedTuple):
    """The addresses from `first` to `last`, both included."""

    family: Family
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class AddressSet:
    """The value of `src` or `dst`: any of these ranges, or any entry of these named lists."""

    ipv4: Ranges = ()
    ipv6: Ranges = ()
    lists: tuple[str, ...] = ()

    @classmethod
    def of(cls, spans: Iterable[Span], lists: Iterable[str] = ()) -> "AddressSet":
        found: dict[Family, list[Range]] = {4: [], 6: []}
        for family, first, last in spans:
            found[family].append((first, last))
        return cls(merge(found[4]), merge(found[6]), tuple(sorted(set(lists))))

    def ranges(self, family: Family) -> Ranges:
        return self.ipv4 if family == 4 else self.ipv6


def parse_address(text: str) -> tuple[Family, int]:
    try:
        if ":" in text:
            return 6, int.from_bytes(socket.inet_pton(socket.AF_INET6, text))
        return 4, int.from_bytes(socket.inet_pton(socket.AF_INET, text))
    except (OSError, ValueError):
        raise ValueError(f"{text[:60]!r} is not an IP address") from None


def parse_span(text: str) -> Span:
    """Read an address, a CIDR network or `a-b`. Bits behind a prefix are ignored, as nftables does."""
    if "-" in text:
        left, _, right = text.partition("-")
        (family, first), (other, last) = parse_address(left.strip()), parse_address(right.strip())
        if family != other:
            raise ValueError(f"the range {text!r} mixes IPv4 and IPv6")
        if first > last:
            raise ValueError(f"the range {text!r} ends before it starts")
        return Span(family, first, last)
    address, slash, prefix = text.partition("/")
    family, value = parse_address(address.strip())
    if not slash:
        return Span(family, value, value)
    prefix = prefix.strip()
    if not (prefix.isascii() and prefix.isdigit() and len(prefix) <= 3 and int(prefix) <= BITS[family]):
        raise ValueError(f"the prefix length in {text[:60]!r} must be 0 to {BITS[family]}")
    host_bits = (1 << (BITS[family] - int(prefix))) - 1
    return Span(family, value & ~host_bits, value | host_bits)


def format_address(family: Family, value: int) -> str:
    if family == 4:
        return socket.inet_ntop(socket.AF_INET, value.to_bytes(4))
    return socket.inet_ntop(socket.AF_INET6, value.to_bytes(16))


def format_span(span: Span) -> str:
    """The shortest spelling: an address, a CIDR network or `a-b`."""
    family, first, last = span
    start, count = format_address(family, first), last - first + 1
    if count == 1:
        return start
    if count & (count - 1) == 0 and first % count == 0:
        return f"{start}/{BITS[family] - count.bit_length() + 1}"
    return f"{start}-{format_address(family, last)}"


def respell_span(text: str) -> str:
    """One spelling for all the ways to type these addresses, so that they can be compared as text."""
    return format_span(parse_span(text.strip()))
