"""Locks on files and folders. Each ends with its process, however that ends, so a kill leaves nothing to clean up."""

import contextlib
import enum
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


class Lock(enum.Enum):
    """What came of asking for a lock."""

    HELD = enum.auto()
    LOST = enum.auto()  # Another process has it, or removed the path before we had it.
    UNSUPPORTED = enum.auto()  # Some network file systems have no locks.


@contextlib.contextmanager
def locking(path: Path, mode: int = fcntl.LOCK_EX | fcntl.LOCK_NB, *, create: bool = False) -> Iterator[Lock]:
    """Lock `path` until the block ends, by default alone and without waiting. `create` makes a missing file."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT if create else os.O_RDONLY, 0o666)
            stack.callback(os.close, descriptor)
            lock = _take(descriptor, mode)
            if not os.path.samestat(os.fstat(descriptor), path.stat()):
                lock = Lock.LOST
        except FileNotFoundError:
            lock = Lock.LOST
        yield lock


def _take(descriptor: int, mode: int) -> Lock:
    try:
        fcntl.flock(descriptor, mode)
    except OSError as error:
        return Lock.LOST if isinstance(error, BlockingIOError) else Lock.UNSUPPORTED
    return Lock.HELD
