"""Temporary folders that a kill cannot leak for good.

Each has a lock, which ends with its process however that ends. Whoever makes one first removes the unlocked ones.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from maskmill.system.locks import Lock, locking

_PREFIX = "maskmill-scratch-"
_LOCK = "lock"  # A file, as other machines that share the disk would not see a lock on the folder.


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield an empty private folder under $TMPDIR, and remove it afterwards."""
    _remove_abandoned()
    while True:
        outer = Path(tempfile.mkdtemp(prefix=_PREFIX))
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, outer, ignore_errors=True)
            # It is lost if another process took the folder for abandoned before we had locked it.
            if stack.enter_context(locking(outer / _LOCK, create=True)) is not Lock.LOST:
                (outer / "files").mkdir()
                yield outer / "files"
                return


def _remove_abandoned() -> None:
    for outer in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if outer.lstat().st_uid == os.getuid():
                with locking(outer / _LOCK, create=True) as lock:
                    if lock is Lock.HELD:
                        shutil.rmtree(outer)
