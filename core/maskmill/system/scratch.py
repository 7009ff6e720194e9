"""Temporary folders that a kill cannot leak for good.

Each has a lock, which ends with its process however that ends. Whoever makes one first removes the unlocked ones.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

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
            try:
                _lock(outer, stack)
            except (BlockingIOError, FileNotFoundError):
                continue  # Another process took it for abandoned before we had locked it.
            except OSError:
                pass  # The file system has no locks, so nobody will take it for abandoned.
            (outer / "files").mkdir()
            yield outer / "files"
            return


def _remove_abandoned() -> None:
    for outer in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            if outer.lstat().st_uid == os.getuid():
                _lock(outer, stack)
                shutil.rmtree(outer)


def _lock(outer: Path, stack: contextlib.ExitStack) -> None:
    """Hold the lock until `stack` closes. Raise OSError if another has it, or has removed it meanwhile."""
    file = stack.enter_context((outer / _LOCK).open("ab"))
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    if not os.path.samestat(os.fstat(file.fileno()), (outer / _LOCK).stat()):
        raise FileNotFoundError(outer)
