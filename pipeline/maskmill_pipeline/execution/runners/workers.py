"""The local workers: processes that each take a step's next item as soon as they are free.

Threads would wait for each other at Python's lock, and in the kernel at every page fault. These are forked from the
runner, so they start at once and share the memory of its libraries.
"""

import json
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn, cast

from maskmill.numeric.first_use import telling_of_compiling
from maskmill.system.children import Channel, ChildFailedError, for_parent
from maskmill_pipeline.execution.workload import Workload

Item = tuple[int, Any]  # A key and its values.


class Workers:
    """Make them before any library has started a thread, as a fork keeps only the thread that called it."""

    def __init__(self, workload: Workload, channel: Channel) -> None:
        self._channel = channel
        self._processes: dict[Connection, BaseProcess] = {}
        # With few units, `tokenizers` may use the cores of the workers that get none.
        os.environ.setdefault("RAYON_NUM_THREADS", str(max(1, workload.workers // workload.width)))
        context, lifeline = multiprocessing.get_context("fork"), os.pipe()
        for _ in range(workload.workers):
            ours, theirs = context.Pipe()
            with theirs:
                (process := context.Process(target=_work, args=[workload, theirs, lifeline])).start()
            self._processes[ours] = process

    def run(self, step: str, items: Iterable[Item]) -> Iterator[Item]:
        """Yield a step's outputs, and log its times. Items are begun in their order. A failure ends this process."""
        waiting, idle, busy = deque(items), list(self._processes), dict[Connection, float]()
        started, item_seconds = time.perf_counter(), []
        while waiting or busy:
            while waiting and idle:
                busy[worker := idle.pop()] = time.perf_counter()
                self._order(worker, step, waiting.popleft())
            for worker in cast(list[Connection], wait(self._processes)):
                if (outputs := self._hear(worker)) is not None:
                    item_seconds.append(round(time.perf_counter() - busy.pop(worker), 4))
                    idle.append(worker)
                    yield from outputs
        times = {"step": step, "seconds": round(time.perf_counter() - started, 4), "items": item_seconds}
        print(json.dumps(times), file=sys.stderr, flush=True)

    def _order(self, worker: Connection, step: str, item: Item) -> None:
        try:
            worker.send((step, *item))
        except ConnectionError:
            self._end_like(worker)

    def _hear(self, worker: Connection) -> list[Item] | None:
        """Take a worker's next message, and return its outputs if it has finished its item."""
        try:
            kind, content = worker.recv()
        except (EOFError, OSError):
            self._end_like(worker)
        if kind == "error":
            self._channel.fail(content)
        if kind == "event":
            self._channel.send(content)
            return None
        return cast(list[Item], content)

    def _end_like(self, worker: Connection) -> NoReturn:
        """End as a lost worker did, so that the command can name the signal."""
        (process := self._processes[worker]).join()
        if (status := process.exitcode or 0) < 0:
            signal.raise_signal(-status)
        self._channel.fail(ChildFailedError(f"ended early with status {status}."))


def _work(workload: Workload, runner: Connection, lifeline: tuple[int, int]) -> None:
    """Be a worker, until the runner has ended. That closes the `lifeline`, a pipe that nothing is written to."""
    one_writer = threading.Lock()

    def send(content: object, kind: str = "event") -> None:
        with one_writer:
            runner.send((kind, content))

    def end_with_runner() -> None:
        os.read(lifeline[0], 1)
        os._exit(1)

    os.close(lifeline[1])
    threading.Thread(target=end_with_runner, daemon=True).start()
    with telling_of_compiling(send):
        while True:
            step, key, values = runner.recv()
            try:
                send(list(workload.steps[step](workload.settings, send, key, values)), "outputs")
            except Exception as error:
                send(for_parent(error), "error")
