"""Looking into users' files in a child process, where a parser that crashes or hangs cannot take the service along."""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar, cast

from maskmill.corpus.previews import InputPreview
from maskmill.errors import InputError, MaskmillError, MissingExtraError, explain
from maskmill.specs.data import CorpusSettings
from maskmill.system.children import Child, Parent
from maskmill_api import limits

Result = TypeVar("Result")
_SECONDS_TO_WAIT = 5  # For another request's look. Each that waits holds one of the threads that workers need too.


class CorpusFunctions(NamedTuple):
    """The pipeline's look at a corpus. The service's caller supplies it, as this package knows only core."""

    check: Callable[[CorpusSettings, Mapping[str, Sequence[str]]], None]
    preview: Callable[[CorpusSettings], tuple[list[InputPreview], list[str], InputError | None]]


class UnknownError(Exception):
    """The look told nothing: it took too long, its process died, or only the workers have the reader for a file."""


class Examiner:
    """Calls functions, one at a time, in a process that is started on first use and kept."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._running = contextlib.ExitStack()
        self._child: Child[Any] | None = None
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def call(self, function: Callable[[], Result]) -> Result:
        """Return what a function returns, or raise its InputError, or UnknownError. It must be picklable."""
        if not self._turn.acquire(timeout=_SECONDS_TO_WAIT):
            raise UnknownError
        try:
            answer = self._ask(function)
        finally:
            self._turn.release()
        if isinstance(answer, MissingExtraError | UnknownError):
            raise UnknownError
        if isinstance(answer, MaskmillError):
            raise answer
        return cast(Result, answer)

    def _ask(self, function: Callable[[], object]) -> object:
        if not self._child or self._child.process.poll() is not None:
            self.close()
            self._child = self._start()
        self._child.order(function)
        try:
            answer = self._answers.get(timeout=limits.LOOKING_SECONDS)
        except queue.Empty:
            answer = UnknownError()
        if isinstance(answer, UnknownError):
            self.close()
        return answer

    def close(self) -> None:
        self._running.close()
        self._child = None

    def _start(self) -> Child[Any]:
        child = self._running.enter_context(Child("The examiner", partial(_answer_calls), os.environ))
        self._answers = queue.SimpleQueue()
        (thread := threading.Thread(target=_collect, args=[child, self._answers.put], daemon=True)).start()
        self._running.callback(thread.join)
        self._running.callback(child.process.kill)
        return child


def _collect(child: Child[Any], put: Callable[[Any], None]) -> None:
    with contextlib.suppress(MaskmillError):
        child.result(put)
    put(UnknownError())


def _answer_calls(parent: Parent) -> NoReturn:
    while True:
        parent.channel.send(answer_to(cast(Callable[[], object], parent.orders.get())))


def answer_to(function: Callable[[], object]) -> Any:
    """Return what a function returns, or its refusal."""
    try:
        return function()
    except InputError as error:
        return error
    except OSError as error:
        return explain(error)
