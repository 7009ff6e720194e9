"""A folder of whole objects. All but logs are written through `put`, so a reader sees all of one or none."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from maskmill.errors import InputError

# File managers leave these behind; a folder that holds nothing else is empty.
LITTER = {".ds_store", "thumbs.db", "desktop.ini", "lost+found"}


def local_path(location: str | Path) -> Path:
    if "://" in str(location):
        raise InputError(f"{location} is a URL, and only local paths are supported. Copy or mount it first.")
    return Path(location).expanduser()


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        return cls(local_path(location))

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path / name)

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

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def sha256(self, name: str) -> str:
        with (self.path / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @contextlib.contextmanager
    def writer(self, name: str, durable: bool = False) -> Iterator[BinaryIO]:
        """Stream an object, which appears under its name when the block ends without an error.

        A durable one is on the disk by then, and so outlasts a power cut.
        """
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

    def put(self, name: str, *parts: bytes | memoryview, durable: bool = False) -> None:
        with self.writer(name, durable) as file:
            for part in parts:
                file.write(part)

    def append(self, name: str, data: bytes) -> None:
        """For logs alone, whose readers expect that the last entry may be cut short."""
        try:
            with (self.path / name).open("ab") as file:
                file.write(data)
        except OSError as error:
            error.filename = str(self.path / name)
            raise

    def remove(self, name: str) -> None:
        target = self.path / name
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)

    def remove_partials(self) -> None:
        """Clear what killed writers left. Only for the holder of the folder's claim."""
        for partial in self.path.glob(".*.partial"):
            partial.unlink(missing_ok=True)

    def require_empty(self, overwrite: bool, besides: Container[str] = ()) -> None:
        if (names := [name for name in self.names() if name not in besides]) and not overwrite:
            listing = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
            raise InputError(f"{self} already holds files ({listing}). Choose another --out, or pass --overwrite.")

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Make the folder and keep other commands out. If we made it and it is still empty at the end, it goes."""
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
                raise self._in_use()  # Its holder removed it between our opening and our locking.
            try:
                yield locked
            finally:
                path.unlink(missing_ok=True)

    def _take(self, descriptor: int) -> bool:
        """The lock ends with the process, however that ends."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self._in_use() from None
        except OSError:
            return False  # Some network file systems have no locks, which is no reason to refuse the job.
        return True

    def _in_use(self) -> InputError:
        return InputError(f"Another command is writing to {self}. Wait for it, or choose another --out.")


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
