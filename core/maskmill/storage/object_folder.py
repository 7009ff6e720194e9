"""A folder in a bucket. Nothing is renamed or appended to: an upload appears whole, or not at all."""

import contextlib
import hashlib
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.storage import object_store
from maskmill.storage.claim import CLAIM, Claim, claims_on, require_held_by
from maskmill.storage.folder import LITTER, Folder
from maskmill.storage.listing import files_under
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.object_file import open_content
from maskmill.storage.shard_cache import ShardCache
from maskmill.system.scratch import scratch_folder

_LOG_SECONDS, _LOG_BYTES_A_SECOND = 10, 100_000
_copies_in_use = contextlib.ExitStack()  # They are held until the process ends, as weights are read lazily.


@dataclass(frozen=True)
class ObjectFolder(Folder):
    url: str
    under_claim: tuple[str, str] | None = None  # The claimed folder and the holder, if that is another process.

    @classmethod
    def of(cls, url: str) -> "ObjectFolder":
        return cls(object_store.plain_url(url))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "ObjectFolder":
        return replace(self, url=self.shown(name))

    def exists(self, name: str) -> bool:
        return bool(object_store.describe(self.shown(name))) or (self / name)._holds_objects()

    def _holds_objects(self) -> bool:
        """Return whether any object lies in here. Some stores still list a folder after its last object has gone."""
        found = object_store.children(self.url)
        return any(found.values()) or any((self / name)._holds_objects() for name in found)

    def size(self, name: str) -> int:
        with self.open(name) as file:
            return file.seek(0, 2)

    def files(self) -> dict[str, object_store.Entry]:
        """Return the objects that lie directly in this folder, by name."""
        return {name: entry for name, entry in object_store.children(self.url).items() if entry}

    def names(self) -> list[str]:
        found = object_store.children(self.url)
        real = (name for name, entry in found.items() if entry or (self / name)._holds_objects())
        return sorted(name for name in real if name.lower() not in LITTER and name != CLAIM)

    def open(self, name: str) -> BinaryIO:
        return open_content(self.shown(name))

    def read(self, name: str) -> bytes:
        return object_store.read(self.shown(name))

    def put(self, name: str, *parts: bytes | memoryview, durable: bool = False) -> None:
        object_store.put(url := self._writable(name), b"".join(parts), lambda: self._require_claims_on(url))

    @contextlib.contextmanager
    def writer(self, name: str, durable: bool = False) -> Iterator[BinaryIO]:
        with self.staging() as folder, LocalFolder(folder).writer(name) as file:
            yield file

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        with scratch_folder() as scratch:
            yield scratch
            for name in files_under(scratch):
                self._upload(scratch / name, name)

    def _upload(self, source: Path, name: str) -> None:
        object_store.upload(url := self._writable(name), source, lambda: self._require_claims_on(url))

    def _delete(self, url: str) -> None:
        object_store.delete(url, lambda: self._require_claims_on(url))

    def _require_claims_on(self, url: str) -> None:
        for claim in claims_on(url):
            claim.require_fresh()
        if self.under_claim:
            require_held_by(*self.under_claim)

    def _writable(self, name: str) -> str:
        """Return the URL of a file that is about to be changed, or refuse if it cannot be."""
        if self.url.startswith("hf://"):
            fix = Phrase("Give {out} a path, or an s3:// or gs:// URL.")
            raise InputError(f"{self} is on the hub, which is only read.", fix)
        return self.shown(name)

    def log(self, name: str, start: bytes) -> "_RewrittenLog":
        return _RewrittenLog(self, name, start)

    def remove(self, name: str) -> None:
        url = self._writable(name)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self._delete, [f"{url}/{inner}" for inner in object_store.objects_under(url)]))
        self._delete(url)

    def remove_partials(self) -> None:
        """Do nothing, as an upload that was cut off leaves no object."""

    def free_bytes(self) -> None:
        return None

    @contextlib.contextmanager
    def claim(self) -> Iterator[str]:
        self._writable(CLAIM)
        if not (claim := Claim(self.url)).take():
            raise self.in_use()
        with claim.holding():
            yield claim.holder

    def held_by(self, holder: str) -> "ObjectFolder":
        return replace(self, under_claim=(self.url, holder) if holder else None)

    def require_claim_not_lost(self) -> None:
        for claim in claims_on(self.url):
            claim.require_not_lost()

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


class _RewrittenLog:
    """A log in a bucket. Each upload sends all of it, so the longer it gets, the less often it is uploaded."""

    def __init__(self, folder: ObjectFolder, name: str, start: bytes) -> None:
        self._folder, self._name, self._content = folder, name, bytearray(start)
        self._stored, self._due = -1, 0.0
        self.flush()

    def append(self, data: bytes) -> None:
        self._folder.require_claim_not_lost()
        self._content += data
        if time.monotonic() >= self._due:
            self.flush()

    def flush(self) -> None:
        if self._stored != len(self._content):
            self._folder.put(self._name, bytes(self._content))
        self._stored = len(self._content)
        self._due = time.monotonic() + max(_LOG_SECONDS, self._stored / _LOG_BYTES_A_SECOND)
