"""Starting a process for each rank on this machine, and watching over them."""

import contextlib
import os
import queue
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from maskmill.errors import MaskmillError
from maskmill.events import Event, Listener
from maskmill.system.children import Child, ChildFailedError, Parent
from maskmill.system.machine import usable_cores
from maskmill.system.scratch import scratch_folder
from maskmill_trainer.distributed.stop_signals import on_stop_signal
from maskmill_trainer.distributed.world import LostContactError

_SECONDS_TO_END = 10  # How long the other ranks get once one has failed.
Result = TypeVar("Result")


def launch(work: Callable[[Listener, str], Result], count: int, listener: Listener) -> Result:
    """Call `work(listener, rendezvous)` in `count` processes, and return the first one's result."""
    with scratch_folder() as scratch, ThreadPoolExecutor(count) as threads, contextlib.ExitStack() as stack:
        # They meet through a file, so no port need be free, and none is opened to the network.
        call = partial(_be_rank, work, f"file://{Path(scratch, 'rendezvous')}")
        # In a session of its own, a rank hears of Ctrl-C once: from us.
        ranks = [
            stack.enter_context(
                Child(f"The process of rank {rank}", call, _environment(rank, count), own_session=True)
            )
            for rank in range(count)
        ]
        with on_stop_signal(lambda: _ask_to_stop(ranks)):
            return _supervise(ranks, threads, listener)


def _be_rank(work: Callable[[Listener, str], Result], rendezvous: str, parent: Parent) -> Result:
    return work(parent.channel.send, rendezvous)


def _environment(rank: int, count: int) -> dict[str, str]:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return {
        "OMP_NUM_THREADS": str(max(1, usable_cores() // count)),
        **os.environ,
        **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), loopback),
        **dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count)),
    }


def _ask_to_stop(ranks: list[Child[Result]]) -> None:
    for rank in ranks:
        rank.process.terminate()


def _supervise(ranks: list[Child[Result]], threads: ThreadPoolExecutor, listener: Listener) -> Result:
    """Pass events on in this thread until all ranks have ended. If any failed, raise the error that has the cause."""
    inbox: queue.SimpleQueue[Event | Future[Result]] = queue.SimpleQueue()
    outcomes = [threads.submit(rank.result, inbox.put) for rank in ranks]
    for outcome in outcomes:
        outcome.add_done_callback(inbox.put)
    running = len(ranks)
    failures: list[BaseException] = []
    while running:
        try:
            message = inbox.get(timeout=_SECONDS_TO_END if failures else None)
        except queue.Empty:
            break
        if isinstance(message, Future):
            running -= 1
            if failure := message.exception():
                failures.append(failure)
        else:
            listener(message)
    if not failures:
        return outcomes[0].result()
    first = min(failures, key=lambda failure: isinstance(failure, LostContactError))
    if isinstance(first, ChildFailedError):
        raise MaskmillError(first.cause, "The same command resumes the run.")
    raise first
