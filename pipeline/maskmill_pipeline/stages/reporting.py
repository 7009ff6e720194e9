"""How the stages tell the supervising process of their progress, and of the first failure.

Beam's local runner has no live metrics, and raises a stage's error only once the other workers have finished their
share. A worker on another machine has no way to the supervisor, and leaves its failure in storage.
"""

import contextlib
import dataclasses
import json
import os
import pickle
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO, Literal

from maskmill.errors import InputError, MaskmillError, explain
from maskmill.events import Event, Progress
from maskmill_pipeline.stages.preparation import FAILURE, SPLITS, Preparation

Outcome = Literal["prepared", "unchanged"]
_BYTES_A_REPORT = 1 << 16  # Reporting each tiny file would cost about as much as reading it.


@dataclasses.dataclass(frozen=True)
class Crash:
    """A failure that we did not foresee. Its traceback is in the log."""

    cause: str


Message = Event | Outcome | MaskmillError | Crash


class AlreadyPreparedError(Exception):
    """The output folder holds the very dataset that was asked for."""


_lock = threading.RLock()
_done: Counter[str] = Counter()
_pipe: BinaryIO | None = None


def connect(pipe: BinaryIO) -> None:
    global _pipe
    _pipe = pipe


def advance(job: Preparation, stage: str, total: int, unit: Literal["bytes", "shards"], amount: int) -> None:
    if not job.spec.is_distributed:
        with _lock:
            before, done = _done[stage], _done[stage] + amount
            _done[stage] = done
            if unit == "shards" or not before or done >= total or done // _BYTES_A_REPORT > before // _BYTES_A_REPORT:
                send(Progress(stage, done, total, unit))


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


def watch_stage(job: Preparation) -> contextlib.AbstractContextManager[None]:
    return _storing_failure(job) if job.spec.is_distributed else watch()


@contextlib.contextmanager
def _storing_failure(job: Preparation) -> Iterator[None]:
    """Only one that no retry can mend. Others are the runner's to deal with."""
    try:
        yield
    except (InputError, AlreadyPreparedError, FileNotFoundError, PermissionError) as error:
        outcome = _outcome_of(error)
        if job.scratch.exists(SPLITS):  # Or the job is over, and this a late copy of its work.
            job.scratch.put(FAILURE, json.dumps(None if outcome == "unchanged" else str(outcome)).encode())
        raise


def raise_stored_failure(job: Preparation) -> None:
    with contextlib.suppress(FileNotFoundError):
        message = json.loads(job.scratch.read(FAILURE))
        raise InputError(message) if message else AlreadyPreparedError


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
