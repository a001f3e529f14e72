import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def published_feed(api, folder):
    """The URL of a small list on loopback, which the server is allowed to fetch."""
    (folder / "feed.txt").write_text("198.51.100.0/24\n")
    api.put("/settings/outbound", json={"allowed_networks": ["127.0.0.1"]})
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as publisher:
        threading.Thread(target=publisher.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{publisher.server_port}/feed.txt"
        finally:
            publisher.shutdown()
