"""Calling a function in a child process. The pipeline, the trainer's ranks and a worker's jobs all run this way.

Both sides write pickles. The child's standard input carries the function and then any orders, and closes when the
parent ends, however that happens. Its standard output carries events, and then one result or one error.
"""

import contextlib
import functools
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, NoReturn, Self, TypeVar

from maskmill.errors import MaskmillError, StoppedError, explain
from maskmill.events import Event, Listener
from maskmill.phrases import first_line

Result = TypeVar("Result")
_START = f"from {__name__} import serve_parent; serve_parent()"
_one_writer = threading.Lock()  # Long messages of two threads would otherwise be interleaved.


class ChildFailedError(MaskmillError):
    """The child crashed or was killed. It has no fix, as only the caller knows what the child was for."""

    was_killed = False  # By SIGKILL, which is how the system ends a process that runs out of memory.


def for_parent(error: BaseException) -> MaskmillError:
    """Restate a child's error as one of ours, which can be pickled. One that we did not foresee leaves a traceback."""
    if isinstance(error, MaskmillError):
        return error
    if isinstance(error, OSError | MemoryError):
        return explain(error)
    with contextlib.suppress(OSError):
        traceback.print_exception(error)
    return ChildFailedError(f"failed with {type(error).__name__}: {first_line(error)}.")


@dataclass(frozen=True)
class Channel:
    """The child's way to its parent."""

    descriptor: int

    def send(self, event: Event) -> None:
        with _one_writer:
            self._write("event", event)

    def finish(self, result: object) -> NoReturn:
        """Give the parent a result, and end the process, whatever its other threads are doing."""
        self._end("result", result)

    def fail(self, error: BaseException) -> NoReturn:
        """Have the parent raise an error, and end the process."""
        self._end("error", for_parent(error))

    def _end(self, kind: str, content: object) -> NoReturn:
        with _one_writer:
            with contextlib.suppress(BrokenPipeError):
                self._write(kind, content)
            os._exit(0)  # Beam's threads, or a failed process group, could hang the usual way out.

    def _write(self, kind: str, content: object) -> None:
        with open(self.descriptor, "wb", closefd=False) as pipe:
            pipe.write(pickle.dumps((kind, content)))


class Parent:
    """What the function in a child is given."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.orders: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.when_gone: Callable[[], object] = lambda: None  # The child's last act, once the parent has ended.


class Child(Generic[Result]):
    """A function that runs in a process of its own. Leaving the `with` block kills the process.

    The function's last argument is a `Parent`. `name` starts a sentence, as "The process of rank 2" does.
    With `own_session`, the child hears of Ctrl-C only from its parent. `log` takes all that it prints.
    """

    def __init__(
        self,
        name: str,
        function: "functools.partial[Result]",
        environment: Mapping[str, str],
        *,
        own_session: bool = False,
        folder: Path | None = None,
        log: IO[bytes] | int | None = None,
    ) -> None:
        self._name = name
        # -P keeps a user's `random.py` in the working folder from shadowing a module. The last word is for `ps`.
        command = [sys.executable, "-P", "-c", _START, function.func.__module__]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, env=environment, cwd=folder, start_new_session=own_session
        )
        self.order(pickle.dumps(function))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.process.__exit__(None, None, None)

    def kill(self) -> None:
        """End the child, and wait until it and the processes that it forked are gone. They all hold its pipe."""
        assert self.process.stdout
        self.process.kill()
        self.process.stdout.read()
        self.process.wait()

    def order(self, order: object) -> None:
        """Put a value in the child's `Parent.orders`, if it still lives."""
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(order, self.process.stdin)
            self.process.stdin.flush()

    def result(self, listener: Listener) -> Result:
        """Pass the child's events on until it ends. Return what its function returned, or raise what that raised."""
        assert self.process.stdout
        for kind, content in _pickles(self.process.stdout):
            if kind == "event":
                listener(content)
            elif kind == "result":
                result: Result = content
                return result
            elif isinstance(content, ChildFailedError):
                raise ChildFailedError(f"{self._name} {content.cause}")
            else:
                raise content
        raise self._death(self.process.wait())

    def _death(self, status: int) -> MaskmillError:
        if status == -signal.SIGTERM:
            return StoppedError(f"{self._name} was stopped by a signal.", "The same command goes on.")
        if status == -signal.SIGKILL:
            error = ChildFailedError(
                f"{self._name} was killed (SIGKILL). If nobody did that, the system ran out of memory."
            )
            error.was_killed = True
            return error
        if status < 0:
            return ChildFailedError(f"{self._name} was killed by signal {-status} ({signal.strsignal(-status)}).")
        return ChildFailedError(f"{self._name} ended early with status {status}.")


def _pickles(pipe: IO[bytes]) -> Iterator[Any]:
    """Yield the values in a pipe until it closes. A kill may cut the last one short."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _follow(parent: Parent) -> None:
    """Queue the parent's orders, and end this process with it. An orphan would hold a GPU, or a folder's lock."""
    with open(0, "rb", closefd=False) as pipe:
        for order in _pickles(pipe):
            parent.orders.put(order)
    with contextlib.suppress(Exception):
        parent.when_gone()
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def serve_parent() -> None:
    """Be the child: call the function that the parent sends, and tell it how that ended."""
    if os.getpgrp() != os.getpid():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops us and cleans up.
    parent = Parent(Channel(os.dup(1)))
    os.dup2(2, 1)  # What libraries print, as NCCL does, must stay out of the messages.
    threading.Thread(target=_follow, args=[parent], daemon=True).start()
    try:
        call = parent.orders.get()
        assert isinstance(call, bytes)
        parent.channel.finish(pickle.loads(call)(parent))  # Its heavy imports happen here, with the parent watched.
    except Exception as error:
        parent.channel.fail(error)
