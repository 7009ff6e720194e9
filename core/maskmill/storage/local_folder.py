"""A folder on a disk. An object is written under another name, and then renamed."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.storage.folder import LITTER, Folder, local_path
from maskmill.system.locks import Lock, locking


@dataclass(frozen=True)
class LocalFolder(Folder):
    path: Path

    @staticmethod
    def at(location: str | Path) -> "LocalFolder":
        return LocalFolder(local_path(location))

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def shown(self, name: str) -> str:
        """Return a file's path and, for a link, the file that it stands for."""
        path = self.path / name
        return f"{path} (a link to {path.readlink()})" if path.is_symlink() else str(path)

    def exists(self, name: str) -> bool:
        return (self.path / name).exists()

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def names(self) -> list[str]:
        if not self.path.is_dir():
            return []
        return sorted(entry.name for entry in self.path.iterdir() if entry.name.lower() not in LITTER)

    def open(self, name: str) -> BinaryIO:
        return (self.path / name).open("rb")

    @contextlib.contextmanager
    def writer(self, name: str, durable: bool = False) -> Iterator[BinaryIO]:
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(target)
            if durable:
                sync_folder(target.parent)
                sync_folder(target.parent.parent)  # The folder may be new too.
        except OSError as error:
            error.filename = str(target)
            raise
        finally:
            partial.unlink(missing_ok=True)

    def log(self, name: str, start: bytes) -> "_AppendedLog":
        self.put(name, start)
        return _AppendedLog(self.path / name)

    def on_disk(self, names: Iterable[str] | None = None) -> Path:
        return self.path

    def staging(self) -> contextlib.nullcontext[Path]:
        return contextlib.nullcontext(self.path)

    def free_bytes(self) -> int:
        nearest = next(folder for folder in (self.path, *self.path.absolute().parents) if folder.exists())
        return shutil.disk_usage(nearest).free

    def remove(self, name: str) -> None:
        target = self.path / name
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)

    def remove_partials(self) -> None:
        for partial in self.path.glob(".*.partial"):
            partial.unlink(missing_ok=True)

    @contextlib.contextmanager
    def claim(self) -> Iterator[str]:
        """Make the folder and lock it. If we made it and it is still empty at the end, remove it.

        A file system without locks is no reason to refuse the job.
        """
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self} is a file.", Phrase("Give {out} a folder."))
        made = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with locking(self.path) as lock:
            if lock is Lock.LOST:
                raise self.in_use()
            try:
                yield ""
            finally:
                if made and not any(self.path.iterdir()):
                    self.path.rmdir()

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        """Lock a file inside, and yield whether this file system has locks.

        This also keeps out other machines, which see locks on files but not the claim's lock on the folder.
        """
        path = self.path / name
        with locking(path, create=True) as lock:
            if lock is Lock.LOST:
                raise self.in_use()
            try:
                yield lock is Lock.HELD
            finally:
                path.unlink(missing_ok=True)


@dataclass(frozen=True)
class _AppendedLog:
    path: Path

    def append(self, data: bytes) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(data)
        except OSError as error:
            error.filename = str(self.path)
            raise

    def flush(self) -> None:
        """Do nothing, as each entry is written when it comes."""


def sync_folder(path: Path) -> None:
    """Make a folder's list of names outlast a power cut, on the file systems that can."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        descriptor = os.open(path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        os.fsync(descriptor)
