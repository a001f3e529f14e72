"""How a command reaches the host: through the running agent's socket, or else by taking the folder's lock."""

import fcntl
import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from .errors import AgentError

Json = dict[str, Any]

_SOCKET = "agent.sock"
_PATIENCE_SECONDS = 300


class Folder:
    """An open state folder. Its lock belongs to the one process that may change the kernel."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            hint = " (run this as root)" if isinstance(error, PermissionError) else ""
            raise AgentError(f"cannot use the state folder {path}: {error.strerror}{hint}") from None

    @property
    def socket_address(self) -> str:
        # A socket's path ends at 107 bytes, and this one is short wherever the folder is.
        return f"/proc/self/fd/{self._descriptor}/{_SOCKET}"

    def lock_or_connect(self) -> socket.socket | None:
        """A connection to the running agent, or None once the lock is this process's."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return None
            except BlockingIOError:
                connection = socket.socket(socket.AF_UNIX)
            try:
                connection.connect(self.socket_address)
                return connection
            except (FileNotFoundError, ConnectionRefusedError):
                connection.close()
                time.sleep(0.02)
        raise AgentError(f"another command has been using {self.path} for {_PATIENCE_SECONDS} s")

    @contextmanager
    def listening(self) -> Iterator[socket.socket]:
        path = self.path / _SOCKET
        path.unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self.socket_address)
        path.chmod(0o600)
        listener.listen()
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._descriptor)


def send(connection: socket.socket, message: Json) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def receive(connection: socket.socket) -> Json:
    connection.settimeout(_PATIENCE_SECONDS)
    with connection.makefile("rb") as stream:
        line = stream.readline()
    if not line.endswith(b"\n"):
        raise ConnectionResetError("the connection ended early")
    message: Json = json.loads(line)
    return message


def ask(path: Path, request: Json) -> Json:
    """Carry out a request of `requests.py`, in the running agent if there is one."""
    with closing(Folder(path)) as folder:
        connection = folder.lock_or_connect()
        if connection is None:
            from .requests import serve_alone

            return serve_alone(path, request)
        try:
            with connection:
                send(connection, request)
                reply = receive(connection)
        except OSError as error:
            raise AgentError(f"the running agent did not answer: {error}") from None
    if "refused" in reply:
        raise AgentError(reply["refused"])
    return reply
