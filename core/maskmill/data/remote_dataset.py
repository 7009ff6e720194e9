"""The files of a dataset that is on another machine, fetched as they are needed."""

import contextlib
import hashlib
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, Protocol

from maskmill.data.manifest import MANIFEST, RESTORE, Layout, Shard
from maskmill.data.shards import FORMATS
from maskmill.errors import InputError, MaskmillError
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.shard_cache import ShardCache
from maskmill.system.scratch import scratch_folder

_TRIES = 3
_FETCHERS = 4


class Origin(Protocol):
    """Where the files come from: a bucket's `Folder`, or an `HttpFolder`."""

    def read(self, name: str) -> bytes: ...
    def fetch(self, name: str, file: BinaryIO) -> None: ...


def _origin_at(url: str) -> Origin:
    if not url.startswith(("http://", "https://")):
        return folder_at(url)
    from maskmill.storage.http import HttpFolder  # Only such a URL needs the HTTP library.

    return HttpFolder(url)


class RemoteFiles:
    def __init__(self, url: str) -> None:
        self._origin = _origin_at(url.removesuffix(f"/{MANIFEST}"))
        self._cache = ShardCache.of_this_machine()
        self._kept: dict[Shard, contextlib.ExitStack] = {}
        self._prefetched: set[Shard] = set()

    def __str__(self) -> str:
        return str(self._origin)

    def read(self, name: str) -> bytes:
        return self._origin.read(name)

    @contextlib.contextmanager
    def copies(self, *names: str) -> Iterator[LocalFolder]:
        """Yield a scratch folder with those of the small files that exist. Errors about it name the origin instead."""
        with scratch_folder() as scratch:
            folder = LocalFolder.at(scratch)
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    folder.put(name, self.read(name))
            try:
                yield folder
            except InputError as error:
                cause = error.cause.edited(lambda text: text.replace(str(scratch), str(self)))
                raise InputError(cause, error.fix) from None

    def holding(self, shard: Shard, layout: Layout) -> contextlib.AbstractContextManager[LocalFolder]:
        """Yield a folder of the cache that has the shard under its path, with its checksum verified."""

        def fill(folder: Folder) -> None:
            for name in FORMATS[layout.format].side_files(shard.path):
                self._copy(name, folder)
            for _ in range(_TRIES):
                self._copy(shard.path, folder)
                if folder.sha256(shard.path) == shard.sha256:
                    return
            raise InputError(f"{self}/{shard.path} does not match its checksum.", RESTORE)

        key = hashlib.sha256(f"{shard.sha256}/{shard.path}".encode()).hexdigest()
        return self._cache.holding(key, max(0, shard.bytes), fill)

    def keep(self, shards: Sequence[Shard], layout: Layout) -> None:
        """Fetch these shards, and hold them until the next call.

        They are read by turns, so a cache that evicted one for another would fetch a whole shard for every block.
        """

        def hold(shard: Shard) -> None:
            stack = contextlib.ExitStack()
            stack.enter_context(self.holding(shard, layout))
            self._kept[shard] = stack

        for shard in self._kept.keys() - shards:
            self._kept.pop(shard).close()
        if new := [shard for shard in dict.fromkeys(shards) if shard not in self._kept]:
            with ThreadPoolExecutor(_FETCHERS) as pool:
                list(pool.map(hold, new))

    def prefetch(self, shards: Sequence[Shard], layout: Layout) -> None:
        """Fetch shards into the cache in the background, unless the last call has asked for them."""

        def fetch(new: list[Shard]) -> None:
            for shard in new:
                # The reader that needs the shard will meet the same failure, and report it.
                with contextlib.suppress(MaskmillError, OSError), self.holding(shard, layout):
                    pass

        new = [shard for shard in shards if shard not in self._prefetched]
        self._prefetched = set(shards)
        # In a smaller cache, they could be evicted before they are read.
        if new and 3 * sum(shard.bytes for shard in self._prefetched) <= self._cache.limit:
            threading.Thread(target=fetch, name="maskmill-fetch", args=[new], daemon=True).start()

    def _copy(self, name: str, folder: Folder) -> None:
        with folder.writer(name) as file:
            try:
                self._origin.fetch(name, file)
            except FileNotFoundError:
                raise InputError(f"{self}/{name} is missing.", RESTORE) from None
