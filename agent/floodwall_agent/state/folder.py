"""The records of one state folder."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from .files import M, Record, sync_folder
from .lists import ListStore
from .records import History, LocalState, ServerState, Sysctls


class StateFolder:
    """Whoever makes one holds the folder's lock. A failed save raises nothing: see `problem` and `retry`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lists = ListStore(path / "lists")
        self.local = Record(path / "local.state", LocalState)
        self.server = Record(path / "server.state", ServerState)
        self.sysctls = Record(path / "sysctls.state", Sysctls)
        self.history = Record(path / "history.state", History, durable=False)
        self.problem: str | None = None
        self._unsaved: dict[Record[Any], tuple[BaseModel, Collection[str]]] = {}

    def save(self, record: Record[M], value: M, digests: Collection[str] = ()) -> None:
        """`digests` are the lists that the value names."""
        self._unsaved[record] = value, digests
        self.retry()

    def retry(self) -> None:
        self.problem = None
        for record, (value, digests) in list(self._unsaved.items()):
            try:
                record.save(value)
                self.lists.save(digests)
            except OSError as error:
                if record is not self.history:
                    self.problem = (
                        f"cannot save in {self.path}, so a reboot would undo changes: {error.strerror}"
                    )
            else:
                del self._unsaved[record]

    @property
    def off(self) -> bool:
        return (self.path / "off").exists()

    def set_off(self, off: bool) -> None:
        """An empty file, which cannot be damaged and fits on a full disk."""
        if off:
            (self.path / "off").touch()
        else:
            (self.path / "off").unlink(missing_ok=True)
        sync_folder(self.path)
