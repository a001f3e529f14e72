"""Files that are whole or absent, and records that outlast damage to a file and a full disk."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel

M = TypeVar("M", bound=BaseModel)

# A record's first line is this, then the SHA-256 of the JSON that follows it.
_FORMAT = b"floodwall-agent-state 1 "


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes | memoryview, *, durable: bool = True) -> None:
    draft = path.with_name(f"{path.name}.new")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


class Loaded(NamedTuple, Generic[M]):
    value: M | None
    # Why the value may be older than what the kernel holds, or missing though it was once saved.
    doubt: str | None = None


class Record(Generic[M]):
    """One model, kept in two files so that either may be lost."""

    def __init__(self, path: Path, model: type[M], *, durable: bool = True) -> None:
        self.path, self._model, self._durable = path, model, durable
        self._copy = path.with_name(f"{path.name}.copy")
        # An empty file needs no free block, so a full disk can still say that a save was missed.
        self._behind = path.with_name(f"{path.name}.behind")

    def load(self) -> Loaded[M]:
        doubt = f"the last change to {self.path} could not be saved" if self._behind.exists() else None
        damage = None
        for path in (self.path, self._copy):
            try:
                return Loaded(self._read(path), doubt)
            except FileNotFoundError:
                continue
            except (OSError, ValueError):
                damage = f"{self.path} is damaged, or from a later version"
        return Loaded(None, damage or doubt)

    def _read(self, path: Path) -> M:
        header, _, body = path.read_bytes().partition(b"\n")
        if header != _FORMAT + hashlib.sha256(body).hexdigest().encode():
            raise ValueError("the checksum differs")
        return self._model.model_validate_json(body)

    def save(self, value: M) -> None:
        """Raises OSError when the value is not on disk."""
        body = value.model_dump_json().encode()
        data = _FORMAT + hashlib.sha256(body).hexdigest().encode() + b"\n" + body
        try:
            self._write_first(data)
        except OSError:
            with suppress(OSError):
                self._behind.touch()
            raise
        self._behind.unlink(missing_ok=True)
        try:
            write_atomically(self._copy, data, durable=False)
        except OSError:
            self._copy.unlink(missing_ok=True)

    def _write_first(self, data: bytes) -> None:
        try:
            write_atomically(self.path, data, durable=self._durable)
        except OSError:
            # On a full disk the copy's blocks are the ones to be had. It may go only if the first is sound.
            try:
                self._read(self.path)
            except (FileNotFoundError, ValueError):
                self.path.unlink(missing_ok=True)
            else:
                self._copy.unlink(missing_ok=True)
            write_atomically(self.path, data, durable=self._durable)
