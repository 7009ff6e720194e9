"""A folder of whole objects, on a disk or in a bucket. A reader sees all of an object or none of it."""

import hashlib
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol, Self

from maskmill.errors import InputError

# File managers leave these behind; a folder that holds nothing else is empty.
LITTER = {".ds_store", "thumbs.db", "desktop.ini", "lost+found"}


def is_url(location: str | Path) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]*://", str(location)))


def local_path(location: str | Path) -> Path:
    if is_url(location):
        raise InputError(f"{location} is a URL, and this takes only local paths. Copy or mount it first.")
    return Path(location).expanduser()


class Log(Protocol):
    """A growing file, whose readers expect that the last entry may be cut short."""

    def append(self, data: bytes) -> None: ...
    def flush(self) -> None: ...


class Folder(ABC):
    """A `name` may be a path inside it."""

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Whether there is such a file, or such a folder."""

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def writer(self, name: str, durable: bool = False) -> AbstractContextManager[BinaryIO]:
        """Stream an object, which appears when the block ends without an error. A durable one outlasts a power cut."""

    @abstractmethod
    def log(self, name: str, start: bytes) -> Log: ...

    @abstractmethod
    def remove(self, name: str) -> None:
        """A file or a folder, if it is there."""

    @abstractmethod
    def remove_partials(self) -> None:
        """Clear what killed writers left. Only for the holder of the folder's claim."""

    @abstractmethod
    def claim(self) -> AbstractContextManager[None]:
        """Keep other commands out."""

    @abstractmethod
    def free_bytes(self) -> int | None:
        """None where there is no limit to speak of."""

    @abstractmethod
    def on_disk(self, names: Iterable[str] | None = None) -> Path:
        """A folder of this machine with these files, or with all that lie directly in this one. For reading."""

    @abstractmethod
    def staging(self) -> AbstractContextManager[Path]:
        """A folder of this machine to write and read back. What it gets is in this one when the block ends."""

    def shown(self, name: str) -> str:
        return f"{self}/{name}"

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def fetch(self, name: str, file: BinaryIO) -> bool:
        """Copy an object to `file`. False if there is none."""
        try:
            with self.open(name) as source:
                shutil.copyfileobj(source, file, 1 << 20)
        except FileNotFoundError:
            return False
        return True

    def sha256(self, name: str) -> str:
        digest = hashlib.sha256()
        with self.open(name) as file:
            while block := file.read(1 << 18):
                digest.update(block)
        return digest.hexdigest()

    def put(self, name: str, *parts: bytes | memoryview, durable: bool = False) -> None:
        with self.writer(name, durable) as file:
            for part in parts:
                file.write(part)

    def require_empty(self, overwrite: bool, besides: Container[str] = ()) -> None:
        if (names := [name for name in self.names() if name not in besides]) and not overwrite:
            listing = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
            raise InputError(f"{self} already holds files ({listing}). Choose another --out, or pass --overwrite.")

    def in_use(self) -> InputError:
        return InputError(f"Another command is writing to {self}. Wait for it, or choose another --out.")
