"""A folder in a bucket. Nothing is renamed or appended to: an upload appears whole, or not at all."""

import contextlib
import hashlib
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from maskmill.errors import InputError
from maskmill.storage import object_store
from maskmill.storage.folder import LITTER, Folder
from maskmill.storage.heartbeat import Heartbeat, Pulse
from maskmill.storage.listing import files_under
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.object_store import call
from maskmill.storage.shard_cache import ShardCache
from maskmill.system.scratch import scratch_folder

_CLAIM = ".maskmill-claim"
_LOG_SECONDS, _LOG_BYTES_A_SECOND = 10, 100_000
_copies_in_use = contextlib.ExitStack()  # Until the process ends, as weights are read lazily.


@dataclass(frozen=True)
class ObjectFolder(Folder):
    url: str

    @classmethod
    def of(cls, url: str) -> "ObjectFolder":
        return cls(object_store.plain_url(url))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "ObjectFolder":
        return ObjectFolder(self.shown(name))

    def exists(self, name: str) -> bool:
        return bool(object_store.describe(self.shown(name))) or (self / name)._holds_objects()

    def _holds_objects(self) -> bool:
        """Some stores keep a folder after its last object has gone."""
        found = object_store.children(self.url)
        return any(found.values()) or any((self / name)._holds_objects() for name in found)

    def size(self, name: str) -> int:
        with self.open(name) as file:
            return file.seek(0, 2)

    def files(self) -> dict[str, object_store.Entry]:
        return {name: entry for name, entry in object_store.children(self.url).items() if entry}

    def names(self) -> list[str]:
        found = object_store.children(self.url)
        real = (name for name, entry in found.items() if entry or (self / name)._holds_objects())
        return sorted(name for name in real if name.lower() not in LITTER and name != _CLAIM)

    def open(self, name: str) -> BinaryIO:
        return object_store.open_object(self.shown(name))

    def read(self, name: str) -> bytes:
        """In one request, so that an object that is being replaced is never a mix of two."""
        return bytes(call(self.shown(name), lambda filesystem, path: filesystem.cat_file(path)))

    def put(self, name: str, *parts: bytes | memoryview, durable: bool = False) -> None:
        content = b"".join(parts)
        call(self._writable(name), lambda filesystem, path: filesystem.pipe_file(path, content))

    @contextlib.contextmanager
    def writer(self, name: str, durable: bool = False) -> Iterator[BinaryIO]:
        with self.staging() as folder, LocalFolder(folder).writer(name) as file:
            yield file

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        with scratch_folder() as scratch:
            yield scratch
            for name in files_under(scratch):
                self._upload(f"{scratch}/{name}", name)

    def _upload(self, source: str, name: str) -> None:
        call(self._writable(name), lambda filesystem, path: filesystem.put_file(source, path))

    def _writable(self, name: str) -> str:
        if self.url.startswith("hf://"):
            raise InputError(f"{self} is on the hub, which is only read. Give --out a path, or an s3:// or gs:// URL.")
        return self.shown(name)

    def log(self, name: str, start: bytes) -> "_RewrittenLog":
        return _RewrittenLog(self, name, start)

    def remove(self, name: str) -> None:
        url = self._writable(name)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(_delete, [f"{url}/{inner}" for inner in object_store.objects_under(url)]))
        _delete(url)

    def remove_partials(self) -> None:
        """An upload that was cut off leaves no object."""

    def free_bytes(self) -> None:
        return None

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """A bucket has no locks, so the holder keeps rewriting an object. One that has stopped changing is stale."""
        self._writable(_CLAIM)
        if Pulse(lambda: self.read(_CLAIM)).is_beating():
            raise self.in_use()
        heartbeat = Heartbeat(self, _CLAIM)
        heartbeat.beat()
        time.sleep(0.3)  # Of two that start at once, the later writer wins.
        if not heartbeat.is_ours():
            raise self.in_use()
        try:
            with heartbeat.beating():
                yield
        finally:
            _delete(self.shown(_CLAIM))

    def on_disk(self, names: Iterable[str] | None = None) -> Path:
        files = self.files()
        wanted = files if names is None else {name: files[name] for name in names if name in files}

        def fill(folder: Folder) -> None:
            for name in wanted:
                with folder.writer(name) as file:
                    self.fetch(name, file)

        key = hashlib.sha256(repr((self.url, sorted(wanted.items()))).encode()).hexdigest()
        size = sum(entry.size for entry in wanted.values())
        return _copies_in_use.enter_context(ShardCache.of_this_machine().holding(key, size, fill)).path


def _delete(url: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        call(url, lambda filesystem, path: filesystem.rm_file(path))


class _RewrittenLog:
    """It is uploaded whole, so the longer it gets, the less often."""

    def __init__(self, folder: ObjectFolder, name: str, start: bytes) -> None:
        self._folder, self._name, self._content = folder, name, bytearray(start)
        self._stored, self._due = -1, 0.0
        self.flush()

    def append(self, data: bytes) -> None:
        self._content += data
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if self._stored != len(self._content):
            self._folder.put(self._name, bytes(self._content))
        self._stored = len(self._content)
        self._due = time.monotonic() + max(_LOG_SECONDS, self._stored / _LOG_BYTES_A_SECOND)
