"""A folder of whole objects, on a disk or in a bucket. A reader sees all of an object or none of it."""

import hashlib
import io
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, Protocol, Self, cast

from maskmill.errors import InputError
from maskmill.phrases import Phrase

# File managers leave these behind; a folder that holds nothing else is empty.
LITTER = {".ds_store", "thumbs.db", "desktop.ini", "lost+found"}


def is_url(location: str | Path) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]*://", str(location)))


def local_path(location: str | Path) -> Path:
    """Return a location as a path with `~` expanded, and refuse a URL."""
    if is_url(location):
        raise InputError(f"{location} is a URL, and this takes only local paths.", "Copy or mount it first.")
    return Path(location).expanduser()


class Log(Protocol):
    """A file that grows. Its readers must expect that the last entry is cut short."""

    def append(self, data: bytes) -> None: ...
    def flush(self) -> None: ...


class Folder(ABC):
    """The interface that disks and buckets share. Any `name` may be a path inside the folder."""

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @abstractmethod
    def exists(self, name: str) -> bool:
        """Return whether there is a file or a folder of this name."""

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def names(self) -> list[str]:
        """Return the sorted names of the files and folders directly inside, without litter."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO: ...

    @abstractmethod
    def writer(self, name: str, durable: bool = False) -> AbstractContextManager[BinaryIO]:
        """Stream an object, which appears when the block ends without an error. A durable one outlasts a power cut."""

    @abstractmethod
    def log(self, name: str, start: bytes) -> Log:
        """Start a log that holds `start`, in place of any earlier file of this name."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file or a folder, if it is there."""

    @abstractmethod
    def remove_partials(self) -> None:
        """Remove what killed writers left. Only the holder of the folder's claim may do so."""

    @abstractmethod
    def claim(self) -> AbstractContextManager[str]:
        """Keep other commands out until the block ends, or refuse if one is writing here.

        A bucket's claim can be lost, and this process can then change nothing in the folder. The block gets the name
        of the claim's holder, for `held_by`.
        """

    @abstractmethod
    def free_bytes(self) -> int | None:
        """Return how much more fits, or None for a bucket."""

    @abstractmethod
    def on_disk(self, names: Iterable[str] | None = None) -> Path:
        """Return a local folder, to read only, that has the named files, or else all that lie directly in this one."""

    @abstractmethod
    def staging(self) -> AbstractContextManager[Path]:
        """Yield a local folder to write in and read back. Its files are in this folder once the block ends."""

    def shown(self, name: str) -> str:
        """Return a file's full name, as a message should give it."""
        return f"{self}/{name}"

    def held_by(self, holder: str) -> Self:
        """Return the folder for a process that works for a claim's holder, and may write only while that lasts."""
        return self

    def require_claim_not_lost(self) -> None:
        """Raise if this process has learnt that it lost its claim here. That takes no request, and no time."""
        return

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def fetch(self, name: str, file: BinaryIO) -> None:
        """Copy an object to `file`."""
        with self.open(name) as source:
            shutil.copyfileobj(source, file, 1 << 20)

    def sha256(self, name: str) -> str:
        with self.open(name) as file:
            return hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()

    def put(self, name: str, *parts: bytes | memoryview, durable: bool = False) -> None:
        """Write an object whose content is `parts`, one after another."""
        with self.writer(name, durable) as file:
            for part in parts:
                file.write(part)

    def require_empty(self, overwrite: bool, besides: Container[str] = ()) -> None:
        """Refuse a folder that holds anything but the names `besides`, unless `overwrite` is set."""
        if (names := [name for name in self.names() if name not in besides]) and not overwrite:
            listing = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
            fix = Phrase("Choose another {out}, or pass {overwrite}.", overwrite=True)
            raise InputError(f"{self} already holds files ({listing}).", fix)

    def in_use(self) -> InputError:
        """Return the error for a folder that another command has claimed."""
        return InputError(f"Another command is writing to {self}.", Phrase("Wait for it, or choose another {out}."))
