"""Blocklists as a publisher would serve them."""

import socket

from floodwall_lab.bench.packets.lists import each_address, listed_addresses
from floodwall_lab.stack import LabServer


def blocklist(entries: int, last_entry: str = "198.19.255.254") -> bytes:
    """An address on each line."""
    lines = map(socket.inet_ntoa, each_address(listed_addresses(4, entries - 1)))
    return "\n".join([*lines, last_entry, ""]).encode()


def drop_listed(server: LabServer, name: str, hosts: dict[str, str]) -> None:
    """An empty list, and a policy of the same name that drops what it comes to hold."""
    server.call("PUT", f"/lists/{name}", {})
    rule = {"name": "listed", "match": {"src": f"@{name}"}, "action": "drop"}
    server.save_policy({"version": 1, "name": name, "hosts": hosts, "rules": [rule]})


def upload(server: LabServer, name: str, text: bytes) -> None:
    server.call("PUT", f"/lists/{name}/content", content=text, headers={"Content-Type": "text/plain"})
