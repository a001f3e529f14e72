"""A real replica in a thread of the test's process, on a port of its own."""

import asyncio
import socket
import threading
import time
from collections import defaultdict
from contextlib import ExitStack

import httpx

from floodwall_server.accounts.bootstrap import install_admin_token
from floodwall_server.app import create_app
from floodwall_server.auth.secrets import digest_of, new_secret
from floodwall_server.auth.tables import Token, User
from floodwall_server.core.config import Config
from floodwall_server.hosting.server import http_server
from floodwall_server.web.pages import STATIC

ADMIN_TOKEN = "an-admin-token-for-the-tests"

# Building an app's routes takes longer than most tests do. An app keeps nothing from one start to the next.
_spare_apps = defaultdict(list)


def pause_after(waited):
    """Most looks are requests, which at full pace would take half a core for as long as a wait lasts."""
    time.sleep(min(0.02 + waited / 4, 0.3))


def wait_for(condition, seconds=30):
    """The condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "the condition never held"
        pause_after(waited)
    return value


class Replica:
    def __init__(self, database_url, static=STATIC, **config):
        self.database_url = database_url
        self._spare_apps = _spare_apps[static]
        self.app = self._spare_apps.pop() if self._spare_apps else create_app(Config(""), static)
        self.app.state.config = Config(database_url, **config)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._server = http_server(self.app)
        self._server.config.timeout_graceful_shutdown = 0.1
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._clients = ExitStack()

    async def _serve(self):
        self._loop = asyncio.get_running_loop()
        await self._server.serve([self._socket])

    def __enter__(self):
        self._thread.start()
        wait_for(lambda: self._server.started or not self._thread.is_alive())
        self.runtime = self.app.state.runtime
        self.transact(lambda session: install_admin_token(session, ADMIN_TOKEN))
        self.api = self.client(ADMIN_TOKEN)
        return self

    def __exit__(self, *_):
        self.stop()
        self._spare_apps.append(self.app)

    def stop(self):
        self._clients.close()
        self._server.should_exit = True
        self._thread.join(30)
        assert not self._thread.is_alive()

    def run(self, coroutine):
        """Await something on the replica's loop."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def transact(self, work):
        """Await `work(session)` in a transaction of the replica."""

        async def transaction():
            async with self.runtime.transaction() as session:
                return await work(session)

        return self.run(transaction())

    def client(self, token=None):
        """An HTTP client whose paths are under /api/v1."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=60, verify=False, trust_env=False
        )
        return self._clients.enter_context(client)

    def client_as(self, role, name=None):
        """A client of a new user with this role."""
        secret = new_secret("fw")

        async def add(session):
            user = User(name=name or role, role=role)
            session.add(Token(kind="api", digest=digest_of(secret), name="test", user=user))

        self.transact(add)
        return self.client(secret)
