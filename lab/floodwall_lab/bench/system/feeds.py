"""A feed's way into the kernel, and how the cost of a list grows with its length."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from floodwall_lab.bench.results import Effort, Section
from floodwall_lab.bench.system import commands
from floodwall_lab.bench.system.blocklists import blocklist, drop_listed, upload
from floodwall_lab.bench.system.probes import seconds_until_dropped
from floodwall_lab.errors import LabError
from floodwall_lab.stack import Stack

FEED_ENTRIES = 120_000
FEED = "a feed, from its fetch to three kinds of host"
UPLOAD = "an upload, until it is in force in XDP"
READ_TIME, READ_MEMORY = "`floodwall lists check`, time", "`floodwall lists check`, memory"
# "About ten times" leaves room for a sort.
MOST_GROWTH = 12


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def _publisher(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(folder))) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _time_feed(stack: Stack, folder: Path) -> float:
    (folder / "feed.txt").write_bytes(blocklist(FEED_ENTRIES, "198.19.202.1"))
    stack.server.call("PUT", "/settings/outbound", {"allowed_networks": ["127.0.0.1"]})
    drop_listed(stack.server, "feed", {})
    stack.server.wait_until_applied("feed", len(stack.members))
    with _publisher(folder) as url:
        subscribe = partial(stack.server.call, "PUT", "/lists/feed", {"feed": {"url": f"{url}/feed.txt"}})
        return seconds_until_dropped([member.host for member in stack.select()], "198.19.202.1", subscribe)


def _check(path: Path, text: bytes) -> commands.Ran:
    path.write_bytes(text)
    ran = commands.floodwall("lists", "check", path, "--json")
    if len(json.loads(ran.output)["ranges"]) != text.count(b"\n"):
        raise LabError("floodwall lists check did not read every entry")
    return ran


def run(effort: Effort) -> Section:
    section = Section("Lists and feeds")
    sizes = {f"{size:,}": size for size in effort.pick((100_000, 1_000_000), quick=(20_000, 200_000))}
    with Stack() as stack:
        folder = stack.folder / "published"
        folder.mkdir()
        section.add(FEED, f"{FEED_ENTRIES:,}", _time_feed(stack, folder), "s")
        section.limit(FEED, f"{FEED_ENTRIES:,}", "at most", 10)
        alone = stack.add("alone", "xdp", {"list": "long"})
        stack.wait_until_connected()
        drop_listed(stack.server, "long", {"list": "long"})
        stack.server.wait_until_applied("long", 1)
        least = _check(folder / "list.txt", blocklist(2))
        for number, (column, size) in enumerate(sizes.items()):
            source = f"198.19.203.{number}"
            text = blocklist(size, source)
            seconds = seconds_until_dropped([alone.host], source, partial(upload, stack.server, "long", text))
            ran = _check(folder / "list.txt", text)
            section.add(UPLOAD, column, seconds, "s").add(READ_TIME, column, ran.seconds - least.seconds, "s")
            section.add(READ_MEMORY, column, ran.peak_megabytes - least.peak_megabytes, "MB")
    short, long = sizes
    for row in (UPLOAD, READ_TIME, READ_MEMORY):
        section.compare(f"ten times the entries: {row}", (row, long), (row, short), "at most", MOST_GROWTH)
    section.limit(UPLOAD, "1,000,000", "at most", 10)
    section.notes.append(
        "Columns are entries. What `lists check` takes for a list of two is left out of its rows."
    )
    return section
