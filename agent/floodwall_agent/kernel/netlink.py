"""The calling thread's network devices, addresses and default routes."""

import socket
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyroute2 import IPRoute, NetlinkDumpInterrupted

_ARPHRD_ETHER, _ARPHRD_LOOPBACK = 1, 772
_RTN_UNICAST, _RTN_LOCAL = 1, 2
_RTM_NEWLINK, _RTM_DELLINK, _RTM_NEWROUTE, _RTM_DELROUTE = 16, 17, 24, 25
# The multicast groups for links, and for the addresses and routes of both families.
_GROUPS = 0x1 | 0x10 | 0x40 | 0x100 | 0x400
# The kinds of device whose IFLA_LINK is the device beneath them. On a veth it is the peer.
_STACKED_KINDS = frozenset(("vlan", "macvlan", "macvtap", "ipvlan", "ipvtap"))
# A VRF is a master too, but frames do not climb into it from the wire.
_MASTER_KINDS = frozenset(("bridge", "bond", "team", "openvswitch"))
_EVENTS_PER_LOOK = 10_000
# The kernel interrupts a dump when what it lists changes meanwhile.
_DUMP_ATTEMPTS = 10


@dataclass(frozen=True, slots=True)
class Link:
    name: str
    index: int
    mtu: int = 1500
    ethernet: bool = True
    # None for hardware.
    kind: str | None = None
    # The indexes of the bridge or bond that it belongs to, and of the device that it is stacked on.
    master: int | None = None
    parent: int | None = None


class DefaultRoute(NamedTuple):
    device: int
    gateway: str | None


@dataclass(frozen=True, slots=True)
class Network:
    links: dict[int, Link] = field(default_factory=dict)
    routes: tuple[DefaultRoute, ...] = ()
    addresses: tuple[str, ...] = ()

    def named(self, name: str) -> Link | None:
        return next((link for link in self.links.values() if link.name == name), None)


def read_network(routes: tuple[DefaultRoute, ...] | None = None) -> Network:
    """Give `routes` when they are known: on a router, finding them means reading a million others."""
    for _ in range(_DUMP_ATTEMPTS - 1):
        with suppress(NetlinkDumpInterrupted):
            return _dump(routes)
    return _dump(routes)


def _dump(routes: tuple[DefaultRoute, ...] | None) -> Network:
    with IPRoute() as netlink:
        messages = list(netlink.get_links())
        addresses = tuple(found.get("local") or found.get("address") for found in netlink.get_addr())
        if routes is None:
            routes = tuple(
                DefaultRoute(hop.get("oif"), hop.get("gateway"))
                for family in (socket.AF_INET, socket.AF_INET6)
                for route in netlink.get_default_routes(family, table=None)
                if route["type"] == _RTN_UNICAST and route["family"] == family
                for hop in route.get("multipath") or [route]
                if hop.get("oif")
            )
    masters = {found["index"] for found in messages if found.get(("linkinfo", "kind")) in _MASTER_KINDS}
    return Network({found["index"]: _link(found, masters) for found in messages}, routes, addresses)


def _link(message: Any, masters: set[int]) -> Link:
    kind = "loopback" if message["ifi_type"] == _ARPHRD_LOOPBACK else message.get(("linkinfo", "kind"))
    stacked = kind in _STACKED_KINDS and message.get("link_netnsid") is None
    return Link(
        name=message.get("ifname"),
        index=message["index"],
        mtu=message.get("mtu"),
        ethernet=message["ifi_type"] in (_ARPHRD_ETHER, _ARPHRD_LOOPBACK),
        kind=kind,
        master=message.get("master") if message.get("master") in masters else None,
        parent=message.get("link") if stacked else None,
    )


class NetworkWatch:
    """Keeps a Network current, and reads it again only after the kernel has announced a change."""

    def __init__(self) -> None:
        self._events = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._events.bind((0, _GROUPS))
        self._events.setblocking(False)
        self.network = read_network()

    def refresh(self) -> set[int]:
        """Catch up, and give the indexes of the devices that the kernel spoke of."""
        touched: set[int] = set()
        stale = rerouted = False
        for _ in range(_EVENTS_PER_LOOK):
            try:
                event = self._events.recv(32)
            except BlockingIOError:
                break
            except OSError:  # The socket overflowed, so anything may have changed.
                touched.update(self.network.links)
                rerouted = True
                continue
            kind = int.from_bytes(event[4:6], sys.byteorder)
            if kind in (_RTM_NEWLINK, _RTM_DELLINK):
                touched.add(int.from_bytes(event[20:24], sys.byteorder))
            elif kind in (_RTM_NEWROUTE, _RTM_DELROUTE):
                rerouted = rerouted or event[17] == 0  # The prefix length.
                # A local route makes addresses the host's own, and no address event tells of that.
                stale = stale or event[23] == _RTN_LOCAL
            else:
                stale = True
        if stale or touched or rerouted:
            self.network = read_network(None if rerouted else self.network.routes)
        return touched

    def close(self) -> None:
        self._events.close()
