"""Reads nftables state straight from netlink, at a cost that does not follow the size of the sets."""

import errno
import os
from collections.abc import Iterable, Iterator
from struct import Struct
from typing import NamedTuple

from .nftables import NftablesError, netfilter_socket

Attributes = dict[int, bytes]

_HEADER = Struct("=IHHII")
_NETFILTER_HEADER = Struct("!BBH")
_ATTRIBUTE = Struct("=HH")
_STATUS = Struct("=i")
_COUNTS = Struct("!4xQ4xQ")

_ERROR, _DONE = 2, 3
_REQUEST, _ACKNOWLEDGE, _INTERRUPTED, _DUMP = 0x1, 0x4, 0x10, 0x300
_NESTED = 0x8000
_NFTABLES = 10 << 8
_TABLE, _CHAIN, _RULE, _SET, _ELEMENTS, _GENERATION, _OBJECT, _OBJECT_RESET = 1, 4, 7, 10, 13, 16, 19, 21
_COUNTER, _LIMIT = 1, 4
_SET_ANONYMOUS, _TABLE_DORMANT = 0x1, 0x1
_FAMILIES = {"inet": 1, "netdev": 5, "bridge": 7}
_DUMP_TRIES = 20


class Table(NamedTuple):
    family: str
    name: str


def attribute(kind: int, value: bytes) -> bytes:
    return _ATTRIBUTE.pack(len(value) + 4, kind) + value + bytes(-len(value) % 4)


_ENDS_RANGE = attribute(3, (1).to_bytes(4))


def each_attribute(data: bytes) -> Iterator[tuple[int, bytes]]:
    cursor = 0
    while cursor < len(data):
        size, kind = _ATTRIBUTE.unpack_from(data, cursor)
        yield kind & 0x3FFF, data[cursor + 4 : cursor + size]
        cursor += (size + 3) & ~3


def attributes(data: bytes) -> Attributes:
    return dict(each_attribute(data))


class NetfilterSocket:
    """Requests and replies of any netfilter subsystem. pyroute2 is far too slow for a dump each second."""

    def __init__(self) -> None:
        self.socket = netfilter_socket()

    def receive(self, flags: int = 0) -> Iterator[tuple[int, int, bytes]]:
        """The type, flags and body of each message in one datagram."""
        data, cursor = self.socket.recv(1 << 16, flags), 0
        while cursor < len(data):
            size, kind, message_flags, _, _ = _HEADER.unpack_from(data, cursor)
            yield kind, message_flags, data[cursor + _HEADER.size : cursor + size]
            cursor += (size + 3) & ~3

    def ask(
        self, kind: int, family: int, body: bytes, *, dump: bool = False, resource: int = 0
    ) -> list[bytes]:
        """The attributes of each reply. Raises OSError with the kernel's refusal."""
        body = _NETFILTER_HEADER.pack(family, 0, resource) + body
        flags = _REQUEST | (_DUMP if dump else _ACKNOWLEDGE)
        for _ in range(_DUMP_TRIES):
            self.socket.send(_HEADER.pack(_HEADER.size + len(body), kind, flags, 0, 0) + body)
            if (replies := self._replies()) is not None:
                return replies
        raise OSError(errno.EBUSY, "the ruleset keeps changing")

    def _replies(self) -> list[bytes] | None:
        """None when a transaction ran in the middle of the dump."""
        replies: list[bytes] = []
        interrupted = 0
        while True:
            for kind, flags, body in self.receive():
                interrupted |= flags & _INTERRUPTED
                if kind not in (_ERROR, _DONE):
                    replies.append(body[_NETFILTER_HEADER.size :])
                elif code := -_STATUS.unpack_from(body)[0]:
                    raise OSError(code, os.strerror(code))
                else:
                    return None if interrupted else replies

    def close(self) -> None:
        self.socket.close()


def _text(kind: int, name: str) -> bytes:
    return attribute(kind, os.fsencode(name) + b"\0")


def _name(value: bytes) -> str:
    return os.fsdecode(value[:-1])


class NftablesReader(NetfilterSocket):
    """What is not in the kernel reads as empty. Descriptions are opaque bytes, good for comparing."""

    def _get(self, kind: int, table: Table, body: bytes = b"", *, dump: bool = True) -> list[bytes]:
        try:
            return self.ask(_NFTABLES | kind, _FAMILIES[table.family], _text(1, table.name) + body, dump=dump)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise NftablesError(f"nftables: cannot read table {table.name}: {error.strerror}") from error

    def generation(self) -> int:
        """A number that every transaction in the namespace raises."""
        [reply] = self._get(_GENERATION, Table("inet", ""), dump=False)
        return int.from_bytes(attributes(reply)[1])

    def exists(self, table: Table) -> bool:
        return bool(self._get(_TABLE, table, dump=False))

    def is_dormant(self, table: Table) -> bool:
        replies = self._get(_TABLE, table, dump=False)
        return any(int.from_bytes(attributes(reply)[2]) & _TABLE_DORMANT for reply in replies)

    def chains(self, table: Table) -> dict[str, bytes]:
        """Each chain's hook and policy, which only a base chain has."""
        found = map(attributes, self._get(_CHAIN, table))
        return {
            _name(chain[3]): chain.get(4, b"") + chain.get(5, b"")
            for chain in found
            if _name(chain[1]) == table.name
        }

    def rules(self, table: Table, chain: str | None = None) -> dict[str, list[bytes]]:
        """Each rule's expressions, by chain."""
        found: dict[str, list[bytes]] = {}
        for rule in map(attributes, self._get(_RULE, table, _text(2, chain) if chain else b"")):
            found.setdefault(_name(rule[2]), []).append(rule.get(4, b""))
        return found

    def sets(self, table: Table) -> dict[str, bytes]:
        """The description of each named set and map. From Linux 6.16 it holds the number of elements."""
        found = ((attributes(reply), reply) for reply in self._get(_SET, table))
        return {
            _name(fields[2]): reply
            for fields, reply in found
            if not int.from_bytes(fields.get(3, b"")) & _SET_ANONYMOUS
        }

    def elements(self, table: Table, name: str) -> list[bytes]:
        """Every element of a set, a range by its start. The kernel's cost is the square of their number."""
        batches = (attributes(reply).get(3, b"") for reply in self._get(_ELEMENTS, table, _text(2, name)))
        found = (element for batch in batches for _, element in each_attribute(batch))
        return [element for element in found if not element.endswith(_ENDS_RANGE)]

    def holds(self, table: Table, name: str, keys: Iterable[bytes]) -> bool:
        """Whether all these keys are in a set."""
        wanted = (attribute(1 | _NESTED, attribute(1 | _NESTED, attribute(1, key))) for key in keys)
        body = _text(2, name) + attribute(3 | _NESTED, b"".join(wanted))
        return bool(self._get(_ELEMENTS, table, body, dump=False))

    def _objects(self, table: Table, kind: int, request: int = _OBJECT) -> Iterator[Attributes]:
        return map(attributes, self._get(request, table, attribute(3, kind.to_bytes(4))))

    def limits(self, table: Table) -> list[str]:
        return [_name(limit[2]) for limit in self._objects(table, _LIMIT)]

    def counters(self, table: Table, *, reset: bool = False) -> dict[str, tuple[int, int]]:
        """The packets and bytes of every named counter, oldest first."""
        found = self._objects(table, _COUNTER, _OBJECT_RESET if reset else _OBJECT)
        return {_name(counter[2]): _counts(counter[4]) for counter in found}

    def counter(self, table: Table, name: str) -> tuple[int, int] | None:
        body = _text(2, name) + attribute(3, _COUNTER.to_bytes(4))
        replies = self._get(_OBJECT, table, body, dump=False)
        return _counts(attributes(replies[0])[4]) if replies else None


def _counts(data: bytes) -> tuple[int, int]:
    if len(data) == _COUNTS.size:
        octets, packets = _COUNTS.unpack(data)
        return packets, octets
    # Processors that need aligned words get padding attributes in between.
    fields = attributes(data)
    return int.from_bytes(fields[2]), int.from_bytes(fields[1])
