"""When a change takes effect, as packets see it."""

import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from floodwall_lab.errors import LabError
from floodwall_lab.net import LabHost
from floodwall_lab.traffic.headers import UDP, Envelope, constant

PROBE_PORT = 7000
PROBE_SECONDS = 0.003
# A datagram is delivered within its own send, so a few in a row that are not mean a drop rule.
MISSES = 20
PATIENCE_SECONDS = 120


def seconds_until_dropped(hosts: Sequence[LabHost], source: str, change: Callable[[], object]) -> float:
    """From the start of `change` until the last host stops reading datagrams from `source`."""
    envelope = Envelope(constant(socket.inet_aton(source)))
    frame = envelope.frames(UDP, envelope.udp(PROBE_PORT, PROBE_PORT, constant(bytes(18)))).tobytes()
    with ExitStack() as stack, ThreadPoolExecutor(1) as executor:
        links = []
        for host in hosts:
            wire = stack.enter_context(host.peer.socket(socket.AF_PACKET, socket.SOCK_RAW))
            wire.bind((host.interface, 0))
            sink = stack.enter_context(host.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
            sink.bind((host.ipv4, PROBE_PORT))
            links.append((wire, sink))

        def arrivals() -> int:
            for wire, _ in links:
                wire.send(frame)
            time.sleep(PROBE_SECONDS)
            return sum(_emptied(sink) for _, sink in links)

        if not any(arrivals() == len(hosts) for _ in range(MISSES)):
            raise LabError(f"datagrams from {source} were dropped before the change")
        began = last_arrival = time.monotonic()
        changing, misses = executor.submit(change), 0
        while misses < MISSES:
            last_arrival, misses = (time.monotonic(), 0) if arrivals() else (last_arrival, misses + 1)
            if changing.done():
                changing.result()
            if last_arrival - began > PATIENCE_SECONDS:
                raise LabError(f"datagrams from {source} still arrive {PATIENCE_SECONDS} s after the change")
        changing.result()
        return last_arrival - began


def _emptied(sink: socket.socket) -> bool:
    found = False
    try:
        while sink.recv(1):
            found = True
    except BlockingIOError:
        pass
    return found
