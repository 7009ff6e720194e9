"""Preparing a dataset in a thread, while the command trains on it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from maskmill.data.manifest import Manifest
from maskmill.errors import InputError, UnreachableError
from maskmill.events import BUILDING, Event, Listener, Progress

_SECONDS_TO_END = 5  # That a failed preparation takes to clean up.


@contextlib.contextmanager
def preparing(prepare: Callable[[Listener], Manifest], listener: Listener) -> Iterator["Future[Manifest]"]:
    """Start `prepare`, and enter the block once shards are being built. A failure in the block stops `prepare`."""
    result: Future[Manifest] = Future()
    has_begun, stop = threading.Event(), threading.Event()

    def listen(event: Event) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        if isinstance(event, Progress) and event.stage == BUILDING:
            has_begun.set()
        listener(event)

    def work() -> None:
        try:
            result.set_result(prepare(listen))
        except BaseException as error:
            result.set_exception(error)
        has_begun.set()

    (thread := threading.Thread(target=work, daemon=True)).start()
    try:
        has_begun.wait()
        if result.done():
            result.result()
        yield result
        result.result()
    except UnreachableError:
        thread.join(_SECONDS_TO_END)
        if result.done() and isinstance(cause := result.exception(), InputError):  # Starting again would not help.
            raise cause from None
        raise
    finally:
        stop.set()
        thread.join()
