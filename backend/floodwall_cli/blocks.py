"""Blocking one address from a shell."""

from typing import Annotated
from urllib.parse import quote

import typer

from .client import Client
from .options import CaFile, Server, Token, Wait, option, pairs, warn
from .rollout import wait_for_hosts

Address = Annotated[str, typer.Argument(help="An address, a CIDR network or a-b.")]


def block(
    address: Address,
    server: Server,
    token: Token,
    ca_file: CaFile = None,
    lifetime: Annotated[
        str | None, option("for", "How long. By default until it is unblocked.", "1h")
    ] = None,
    hosts: Annotated[list[str] | None, option("hosts", "Only hosts with this label.", "K=V")] = None,
    reason: Annotated[str | None, option("reason", "Why, for the audit log.", "TEXT")] = None,
    wait: Wait = 30,
) -> None:
    """Drop everything from an address, and wait until the hosts do."""
    body = {
        "address": address,
        "expires_in": lifetime,
        "hosts": pairs(hosts, "--hosts", "K=V"),
        "reason": reason,
    }
    client = Client(server, token, ca_file)
    blocked = client.call("POST", "/blocks", body)
    print(f"{blocked['address']} is blocked until {blocked['expires'] or 'it is unblocked'}")
    for warning in blocked["warnings"]:
        warn(warning)
    wait_for_hosts(client, [blocked["policy"]], wait)


def unblock(address: Address, server: Server, token: Token, ca_file: CaFile = None, wait: Wait = 30) -> None:
    """Lift a block, on every host."""
    client = Client(server, token, ca_file)
    lifted = client.call("DELETE", f"/blocks/{quote(address, safe='')}")
    print(f"{address} is unblocked")
    for warning in lifted["warnings"]:
        warn(warning)
    wait_for_hosts(
        client, [policy["name"] for policy in lifted["policies"] if policy["change"] != "deleted"], wait
    )
