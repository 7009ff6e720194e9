"""Telling, through a file alone, whether a command is still running. No two clocks are compared."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator

import psutil
from pydantic import BaseModel

from maskmill.errors import MaskmillError
from maskmill.storage.folder import Folder
from maskmill.system.machine import process_space

SECONDS_BETWEEN_BEATS = 3  # Cloud Storage takes about one write a second to an object.


class Beat(BaseModel):
    """The content of a heartbeat's file."""

    holder: str = ""
    count: float = 0
    space: str = ""  # The `process_space` in which `pid` is valid.
    pid: int = 0
    ended: str | None = None  # Why the command ended, if it was able to say so.

    @staticmethod
    def of_this_process() -> "Beat":
        """Return the first beat of a new holder."""
        return Beat(holder=uuid.uuid4().hex, space=process_space(), pid=os.getpid())

    def is_running_here(self) -> bool | None:
        """Return whether the writer's process is alive, or None if it is on another machine."""
        if self.space != process_space():
            return None
        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class Heartbeat:
    """The writing side: a file that a running command keeps changing."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name
        self._beat = Beat.of_this_process()

    def beat(self, ended: str | None = None) -> None:
        self._beat.count, self._beat.ended = self._beat.count + 1, ended
        self._folder.put(self._name, self._beat.model_dump_json().encode())

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        """Beat from a thread until the block ends."""
        done = threading.Event()

        def keep_on() -> None:
            while not done.wait(SECONDS_BETWEEN_BEATS):
                with contextlib.suppress(MaskmillError, OSError):  # The command's own writes will report a failure.
                    self.beat()

        (thread := threading.Thread(target=keep_on, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class Pulse:
    """The reading side: it watches a heartbeat that `read` fetches, and gives up after `patience` seconds."""

    def __init__(self, read: Callable[[], bytes], patience: float = 30) -> None:
        self._read, self._patience = read, patience
        self._latest, self._changed_at = read_beat(read), time.monotonic()
        self.has_changed = False

    def cause_of_death(self, may_yet_start: bool = False) -> str | None:
        """Return why the command must have ended, or None for as long as it may be running.

        With `may_yet_start`, a file that has not appeared is waited for.
        """
        if (beat := read_beat(self._read)) != self._latest:
            self.has_changed |= self._latest is not None
            self._latest, self._changed_at = beat, time.monotonic()
        is_overdue = time.monotonic() - self._changed_at > self._patience
        if not beat:
            return "it is not running" if is_overdue or self.has_changed or not may_yet_start else None
        if beat.ended:
            return beat.ended
        if beat.is_running_here() is False:
            return "its process was killed"
        return f"it has given no sign of life for {self._patience:g} s" if is_overdue else None

    def is_beating(self) -> bool:
        """Wait until the heartbeat either changes or is known to have stopped, and return whether it changed."""
        first = self._latest
        while not self.cause_of_death():
            if self._latest != first:
                return True
            time.sleep(0.25)
        return False


def read_beat(read: Callable[[], bytes]) -> Beat | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return Beat.model_validate_json(read())
    return None
