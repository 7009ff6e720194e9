"""A folder on a disk. An object is written under another name, and then renamed."""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from maskmill.errors import InputError
from maskmill.storage.folder import LITTER, Folder, local_path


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
        """For an error, which should name the file that a link stands for."""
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
            for parent in target.parents[:2] if durable else ():  # The folder may be new too.
                sync_folder(parent)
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
    def claim(self) -> Iterator[None]:
        """Makes the folder. If we made it and it is still empty at the end, it goes."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self} is a file. Give --out a folder.")
        made = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with _opened(self.path, os.O_RDONLY) as descriptor:
            self._take(descriptor)
            try:
                yield
            finally:
                if made and not any(self.path.iterdir()):
                    self.path.rmdir()

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[bool]:
        """Keep out other machines too, which see locks on files but not on folders. Yields whether locks work here."""
        path = self.path / name
        with _opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
            locked = self._take(descriptor)
            if not (path.exists() and os.path.samestat(os.fstat(descriptor), path.stat())):
                raise self.in_use()  # Its holder removed it between our opening and our locking.
            try:
                yield locked
            finally:
                path.unlink(missing_ok=True)

    def _take(self, descriptor: int) -> bool:
        """The lock ends with the process, however that ends."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self.in_use() from None
        except OSError:
            return False  # Some network file systems have no locks, which is no reason to refuse the job.
        return True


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
        """Each entry is written as it comes."""


@contextlib.contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_folder(path: Path) -> None:
    with contextlib.suppress(OSError), _opened(path, os.O_RDONLY) as descriptor:  # Not all file systems can.
        os.fsync(descriptor)
