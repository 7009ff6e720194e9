"""The claim on a folder in a bucket, which has no locks. It is a heartbeat that only conditional writes change.

Another command may take a claim that has stayed the same for `STALE_SECONDS`. So its holder writes to the folder only
in the first half of that time after a renewal, and the processes that work for it read the claim before each write.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from maskmill.errors import MaskmillError
from maskmill.storage import object_store
from maskmill.storage.heartbeat import SECONDS_BETWEEN_BEATS, Beat, Pulse, read_beat

CLAIM = ".maskmill-claim"
STALE_SECONDS = 30
_SECONDS_TO_RELEASE = 10  # It is not worth a longer wait, as it goes stale by itself.
_MOST_CONFLICTS = 5

_held: list["Claim"] = []  # By this process.
os.register_at_fork(after_in_child=_held.clear)


class ClaimLostError(MaskmillError):
    """The folder is no longer ours. Unlike after other failures, nothing may be saved or cleaned up in it."""


class Claim:
    """One command's claim on one folder."""

    def __init__(self, folder: str) -> None:
        self.folder, self._url = folder, f"{folder}/{CLAIM}"
        self._beat = Beat.of_this_process()
        self._renewed_at = 0.0  # By the wall clock, as the monotonic one stands still while a machine sleeps.
        self._is_lost = False

    @property
    def holder(self) -> str:
        return self._beat.holder

    def take(self) -> bool:
        """Take the claim if nobody has it, or it is stale. Return whether it is now ours."""
        seen = object_store.describe(self._url)
        if Pulse(lambda: object_store.read(self._url), STALE_SECONDS).is_beating():
            return False
        # Its holder may have removed it meanwhile. And a write whose answer was lost conflicts with its own repeat.
        return bool(seen and self._write(seen.stamp)) or self._write(None) or _holder_of(self.folder) == self.holder

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Renew the claim until the block ends, and then give it up. Its loss is the cause of any failure."""
        done = threading.Event()

        def keep_renewing() -> None:
            while not done.wait(SECONDS_BETWEEN_BEATS):
                with contextlib.suppress(MaskmillError, OSError):  # The command's own writes will report a failure.
                    self._renew(patience=0)

        _held.append(self)
        (thread := threading.Thread(target=keep_renewing, daemon=True)).start()
        try:
            try:
                yield
            finally:
                done.set()
                thread.join()
                _held.remove(self)
                self._release()
        except Exception:
            self.require_not_lost()
            raise

    def require_not_lost(self) -> None:
        if self._is_lost:
            raise _lost(self.folder) from None

    def require_fresh(self) -> None:
        """Return once nobody else can have the claim. If somebody might, that takes a renewal."""
        self.require_not_lost()
        if not 0 <= time.time() - self._renewed_at < STALE_SECONDS / 2:
            self._renew()

    def _renew(self, patience: float | None = None) -> None:
        """Read the claim before replacing it, which also notices its loss in a store that ignores conditions."""
        began = time.time()
        for _ in range(_MOST_CONFLICTS):
            seen = object_store.describe(self._url, patience)
            if self._is_lost or not seen or _holder_of(self.folder, patience) != self.holder:
                self._is_lost = True
                raise _lost(self.folder)
            if self._write(seen.stamp, patience) or self._renewed_at >= began:  # Another thread may have done it.
                return
        raise MaskmillError(f"The store rejects every conditional write to {self._url}.", "Upgrade the store.")

    def _write(self, stamp: str | None, patience: float | None = None) -> bool:
        sent = time.time()
        content = self._beat.model_copy(update={"count": sent}).model_dump_json().encode()
        if is_written := object_store.put_if(self._url, content, stamp, patience):
            self._renewed_at = sent
        return is_written

    def _release(self) -> None:
        def require_ours() -> None:
            if _holder_of(self.folder, _SECONDS_TO_RELEASE) != self.holder:
                raise _lost(self.folder)

        with contextlib.suppress(MaskmillError, OSError):
            self._is_lost = self._is_lost or _holder_of(self.folder, _SECONDS_TO_RELEASE) != self.holder
            object_store.delete(self._url, require_ours, _SECONDS_TO_RELEASE)


def claims_on(url: str) -> list[Claim]:
    """Return the claims that this process holds on a folder, and on those around it."""
    return [claim for claim in tuple(_held) if f"{url}/".startswith(f"{claim.folder}/")]


def require_held_by(folder: str, holder: str) -> None:
    """Refuse to go on working for a command that no longer has the folder's claim."""
    if _holder_of(folder) != holder:
        raise _lost(folder)


def revoke(folder: str) -> None:
    """Remove a folder's claim, whoever has it. That command and its workers then stop writing."""
    object_store.delete(f"{folder}/{CLAIM}", patience=0)


def _holder_of(folder: str, patience: float | None = None) -> str | None:
    beat = read_beat(lambda: object_store.read(f"{folder}/{CLAIM}", patience))
    return beat.holder if beat else None


def _lost(folder: str) -> ClaimLostError:
    return ClaimLostError(
        f"This command has lost its claim on {folder}, which another may be writing to, and has stopped.",
        "Once no other is running, the same command goes on.",
    )
