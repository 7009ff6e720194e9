"""A folder of whole objects. All writing goes through `put`, so a reader sees all of a file or none of it."""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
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

    @contextlib.contextmanager
    def writer(self, name: str) -> Iterator[BinaryIO]:
        """Stream an object, which appears under its name when the block ends without an error."""
        target = self.path / name
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(target)
        except OSError as error:
            error.filename = str(target)
            raise
        finally:
            partial.unlink(missing_ok=True)

    def put(self, name: str, *parts: bytes | memoryview) -> None:
        with self.writer(name) as file:
            for part in parts:
                file.write(part)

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

    def require_empty(self, overwrite: bool) -> None:
        if (names := self.names()) and not overwrite:
            listing = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
            raise InputError(f"{self} already holds files ({listing}). Choose another --out, or pass --overwrite.")

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Make the folder and keep other commands out. If we made it and it is still empty at the end, it goes."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self} is a file. Give --out a folder.")
        made = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise InputError(f"Another command is writing to {self}. Wait for it, or choose another --out.") from None
        except OSError:
            pass  # Some network file systems have no locks, which is no reason to refuse the job.
        try:
            yield
        finally:
            if made and not any(self.path.iterdir()):
                self.path.rmdir()
            os.close(descriptor)
