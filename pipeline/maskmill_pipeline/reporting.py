"""How the stages tell the supervising process of their progress, and of the first failure.

Beam's local runner has no live metrics, and raises a stage's error only once the other workers have finished their
share. Where no supervisor is connected, progress goes nowhere and errors go to the runner.
"""

import contextlib
import dataclasses
import os
import pickle
import threading
import traceback
from collections.abc import Iterator
from typing import BinaryIO, Literal

from maskmill.errors import MaskmillError, explain
from maskmill.events import Event, Progress

Outcome = Literal["prepared", "unchanged"]


@dataclasses.dataclass(frozen=True)
class Crash:
    """A failure that we did not foresee. Its traceback is in the log."""

    cause: str


Message = Event | Outcome | MaskmillError | Crash


class AlreadyPreparedError(Exception):
    """The output folder holds the very dataset that was asked for."""


_lock = threading.RLock()
_stages: dict[str, Progress] = {}
_pipe: BinaryIO | None = None


def connect(pipe: BinaryIO) -> None:
    global _pipe
    _pipe = pipe


def begin(stage: str, total: int, unit: Literal["bytes", "shards"]) -> None:
    _stages[stage] = Progress(stage, 0, total, unit)


def advance(stage: str, amount: int) -> None:
    if _pipe:
        with _lock:
            _stages[stage] = dataclasses.replace(_stages[stage], done=_stages[stage].done + amount)
            send(_stages[stage])


def send(message: Message) -> None:
    if _pipe:
        with _lock:
            _pipe.write(pickle.dumps(message))
            _pipe.flush()


def finish(outcome: Outcome | MaskmillError | Crash) -> None:
    """Send the last message and end the process, whatever its other threads are doing."""
    assert _pipe
    with _lock:
        try:
            send(outcome)
        finally:
            os._exit(0)


@contextlib.contextmanager
def watch() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not _pipe:
            raise
        finish(_outcome_of(error))


def _outcome_of(error: Exception) -> Outcome | MaskmillError | Crash:
    if isinstance(error, AlreadyPreparedError):
        return "unchanged"
    if isinstance(error, MaskmillError):
        return error
    if isinstance(error, OSError | MemoryError):
        return explain(error)
    with contextlib.suppress(OSError):
        traceback.print_exception(error)
    return Crash(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}")
