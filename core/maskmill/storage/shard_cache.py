"""A bounded folder of fetched shards, which all processes of a machine share.

An entry is a folder named KEY-SIZE. Its users hold a shared lock on it, some until their process ends. So nobody may
wait for its exclusive lock: eviction only tries that, and those who would fill it take turns by a file inside.
"""

import contextlib
import fcntl
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from maskmill.storage.local_folder import LocalFolder
from maskmill.system import environment
from maskmill.system.locks import Lock, locking

_WHOLE, _FILLING = ".whole", ".filling"


class ShardCache:
    def __init__(self, path: Path, limit: int) -> None:
        self.path, self.limit = path, limit

    @staticmethod
    def of_this_machine() -> "ShardCache":
        return ShardCache(environment.cache_folder() / "shards", environment.cache_size())

    @contextlib.contextmanager
    def holding(self, key: str, size: int, fill: Callable[[LocalFolder], None]) -> Iterator[LocalFolder]:
        """Yield an entry, which `fill` writes if it is new, and keep it from being evicted meanwhile.

        Only entries that are being held can take the cache past its limit.
        """
        entry = self.path / f"{key}-{size}"
        while True:
            with contextlib.suppress(FileExistsError):  # exist_ok fails if it is evicted at that moment.
                entry.mkdir(parents=True)
            with locking(entry, fcntl.LOCK_SH) as lock:
                if lock is not Lock.LOST:  # Otherwise it was evicted while we waited.
                    if not (entry / _WHOLE).exists():
                        self._fill_once(entry, fill)
                    os.utime(entry, ns=(time.time_ns(),) * 2)
                    yield LocalFolder(entry)
                    return

    def _fill_once(self, entry: Path, fill: Callable[[LocalFolder], None]) -> None:
        with (entry / _FILLING).open("ab") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            try:
                if not (entry / _WHOLE).exists():
                    self._make_room()
                    for leftover in entry.rglob(".*.partial"):
                        leftover.unlink()
                    fill(LocalFolder(entry))
                    (entry / _WHOLE).touch()
            finally:
                fcntl.flock(turn, fcntl.LOCK_UN)  # Closing would not do, if this process has forked meanwhile.

    def _make_room(self) -> None:
        """Evict the entries that nobody holds, least recently used first, until the cache is within its limit."""
        entries = []
        for entry in self.path.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if found := re.fullmatch(r"[0-9a-f]+-(\d+)", entry.name):
                    entries.append((entry.stat().st_mtime_ns, entry, int(found[1])))
        excess = sum(size for _, _, size in entries) - self.limit
        for _, entry, size in sorted(entries):
            if excess <= 0:
                return
            with locking(entry) as lock:
                if lock is Lock.HELD:
                    (entry / _WHOLE).unlink(missing_ok=True)
                    shutil.rmtree(entry)
                    excess -= size
