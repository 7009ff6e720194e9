"""The files of a dataset that is on another machine, fetched as they are needed."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from typing import BinaryIO, Protocol

from maskmill.data.manifest import MANIFEST, Layout, Shard
from maskmill.data.shards.tfrecord import index_path
from maskmill.errors import InputError, MaskmillError
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.shard_cache import ShardCache
from maskmill.system.scratch import scratch_folder

_TRIES = 3


class Origin(Protocol):
    def read(self, name: str) -> bytes: ...
    def fetch(self, name: str, file: BinaryIO) -> bool: ...


def _origin_at(url: str) -> Origin:
    if not url.startswith(("http://", "https://")):
        return folder_at(url)
    from maskmill.storage.http import HttpFolder

    return HttpFolder(url)


class RemoteFiles:
    def __init__(self, url: str) -> None:
        self._origin = _origin_at(url.removesuffix(f"/{MANIFEST}"))
        self._cache = ShardCache.of_this_machine()
        self._prefetched: Shard | None = None

    def __str__(self) -> str:
        return str(self._origin)

    def read(self, name: str) -> bytes:
        return self._origin.read(name)

    @contextlib.contextmanager
    def copies(self, *names: str) -> Iterator[LocalFolder]:
        """A scratch folder with those of the small files that exist. Errors about it name the origin."""
        with scratch_folder() as scratch:
            folder = LocalFolder.at(scratch)
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    folder.put(name, self.read(name))
            try:
                yield folder
            except InputError as error:
                raise InputError(str(error).replace(str(scratch), str(self))) from None

    def holding(self, shard: Shard, layout: Layout) -> contextlib.AbstractContextManager[LocalFolder]:
        """A folder that has the shard, checked, under its path."""

        def fill(folder: Folder) -> None:
            if layout.format == "tfrecord":
                self._copy(index_path(shard.path), folder)
            for _ in range(_TRIES):
                self._copy(shard.path, folder)
                if folder.sha256(shard.path) == shard.sha256:
                    return
            raise InputError(f"{self}/{shard.path} does not match its checksum. Restore it, or prepare it again.")

        key = hashlib.sha256(f"{shard.sha256}/{shard.path}".encode()).hexdigest()
        return self._cache.holding(key, max(0, shard.bytes), fill)

    def prefetch(self, shard: Shard, layout: Layout) -> None:
        def fetch() -> None:
            # The reader that needs the shard will meet the same failure, and report it.
            with contextlib.suppress(MaskmillError, OSError), self.holding(shard, layout):
                pass

        if shard != self._prefetched and 3 * shard.bytes <= self._cache.limit:  # Or it would evict one in use.
            self._prefetched = shard
            threading.Thread(target=fetch, daemon=True).start()

    def _copy(self, name: str, folder: Folder) -> None:
        with folder.writer(name) as file:
            if not self._origin.fetch(name, file):
                raise InputError(f"{self}/{name} is missing. Restore it, or prepare the dataset again.")
