"""How the stages tell the command of their progress, and of the first failure.

Beam's local runner has no live metrics, and raises a stage's error only once the other workers have finished their
share. A worker on another machine has no way to the command, and leaves its failure in storage.
"""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from maskmill import __version__
from maskmill.errors import InputError, MaskmillError, explain
from maskmill.events import Event, Listener, Progress
from maskmill.phrases import Setting, phrase_of
from maskmill_pipeline.stages.folders import FAILURE, UNITS, Folders

_BYTES_A_REPORT = 1 << 16  # Reporting each tiny file would cost about as much as reading it.


class AlreadyPreparedError(MaskmillError):
    """The output folder holds the very output that was asked for, so the pipeline ends early."""


@dataclass(frozen=True)
class Reporter:
    """A step's way to the command. It is pickled into the Beam graph."""

    send: Listener
    fail: Callable[[Exception], object]


class Advance(Progress):
    """Progress in which `done` is only what one worker has done since its last report."""


def adding_up(listener: Listener) -> Listener:
    """Return a listener that passes events on, with each Advance turned into the Progress of its whole stage."""
    done: Counter[str] = Counter()

    def listen(event: Event) -> None:
        if not isinstance(event, Advance):
            listener(event)
        elif event.done or event.stage not in done:  # Each worker says that it has begun, and once is enough.
            done[event.stage] += event.done
            listener(Progress(event.stage, done[event.stage], event.total, event.unit))

    return listen


@contextlib.contextmanager
def reporting_reading(send: Listener, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that is told of bytes as they are read, and reports them now and then."""
    unreported = 0

    def advance(amount: int, at_least: int = _BYTES_A_REPORT) -> None:
        nonlocal unreported
        if (unreported := unreported + amount) >= at_least:
            send(Advance("Reading", unreported, total, "bytes"))
            unreported = 0

    advance(0, at_least=0)
    yield advance
    advance(0, at_least=0)


def require_same_setup(folders: Folders, version: str) -> None:
    """Refuse to work for a command that has another version than this worker, or other storage."""
    if version != __version__:
        raise InputError(f"A worker has maskmill {__version__}, and this command {version}.", "Install the same.")
    if not folders.scratch.exists(UNITS):
        raise InputError(f"A worker does not see {folders.out}.", "Use a bucket, or a disk that all workers have.")


def store_failure(folders: Folders, error: Exception) -> None:
    """Store a failure that no retry can mend. Any other is the runner's to deal with."""
    if isinstance(error, FileNotFoundError | PermissionError):
        error = explain(error)
    # Without the list of units, the pipeline is over, and this is a late copy of its work.
    if isinstance(error, InputError | AlreadyPreparedError) and folders.scratch.exists(UNITS):
        stored = [error.cause.parts, error.fix.parts] if isinstance(error, InputError) else None
        folders.scratch.put(FAILURE, json.dumps(stored, default=str).encode())


def raise_stored_failure(folders: Folders) -> None:
    with contextlib.suppress(FileNotFoundError):
        if (stored := json.loads(folders.scratch.read(FAILURE))) is None:
            raise AlreadyPreparedError
        if isinstance(stored, str):  # The workers of an earlier release store a whole message.
            raise InputError(stored)
        cause, fix = ([part if isinstance(part, str) else Setting(*part) for part in parts] for parts in stored)
        raise InputError(phrase_of(*cause), phrase_of(*fix))
