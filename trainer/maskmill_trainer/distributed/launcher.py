"""`train`: run in this process, or start one process for each GPU and watch over them."""

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from maskmill.errors import InputError, MaskmillError, StoppedError
from maskmill.events import Listener, ignore
from maskmill.specs.training import TrainSpec
from maskmill.system.machine import usable_cores
from maskmill.system.scratch import scratch_folder
from maskmill_trainer.distributed.hardware import gpu_count
from maskmill_trainer.distributed.stop_signals import on_stop_signal
from maskmill_trainer.distributed.world import LostContactError, is_launched
from maskmill_trainer.messages import Assignment, Failure, Message
from maskmill_trainer.metrics.result import TrainResult
from maskmill_trainer.setup.branching import with_inherited
from maskmill_trainer.training import open_data, train_in_this_process

_SECONDS_TO_END = 10  # That the others get once one has failed.
_Child = subprocess.Popen[bytes]


def train(spec: TrainSpec, listener: Listener = ignore) -> TrainResult:
    """Start the run `spec.out`, or go on with it. After a signal it saves, and raises StoppedError."""
    started, gpus = time.monotonic(), gpu_count(spec.device)
    spec = with_inherited(spec)
    count = spec.processes or min(gpus, spec.batch_size)
    if is_launched() or count <= 1:
        return train_in_this_process(spec, listener, started)
    if 0 < gpus < count:
        raise InputError(f"--processes {count} is more than this machine's {gpus} GPUs. Lower it.")
    open_data(spec, count, listener)
    with scratch_folder() as scratch, contextlib.ExitStack() as stack:
        # They meet through a file, so no port need be free, and none is opened to the network.
        assignment = Assignment(spec=spec, started=started, rendezvous=f"file://{Path(scratch, 'rendezvous')}")
        children = []
        for rank in range(count):
            children.append(stack.enter_context(_start(assignment, rank, count)))
            stack.callback(children[-1].kill)
        with on_stop_signal(lambda: _ask_to_stop(children)):
            return _supervise(children, listener)


def _start(assignment: Assignment, rank: int, count: int) -> _Child:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {
        "OMP_NUM_THREADS": str(max(1, usable_cores() // count)),
        **os.environ,
        **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), loopback),
        **dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count)),
    }
    # -P keeps a user's `random.py` in the working folder from shadowing a module.
    command = [sys.executable, "-P", "-m", "maskmill_trainer.child", json.dumps(assignment.model_dump())]
    # In a session of its own, it hears of Ctrl-C once: from us.
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
    )


def _ask_to_stop(children: list[_Child]) -> None:
    for child in children:
        child.terminate()


def _supervise(children: list[_Child], listener: Listener) -> TrainResult:
    inbox: queue.SimpleQueue[tuple[int, Message | None]] = queue.SimpleQueue()
    for rank, child in enumerate(children):
        threading.Thread(target=_relay, args=(rank, child, inbox), daemon=True).start()
    outcomes: dict[int, TrainResult | MaskmillError] = {}
    running = len(children)
    while running:
        failures = [outcome for outcome in outcomes.values() if isinstance(outcome, MaskmillError)]
        try:
            rank, message = inbox.get(timeout=_SECONDS_TO_END if failures else None)
        except queue.Empty:
            break
        if message is None:
            running -= 1
            outcomes.setdefault(rank, _death_of(rank, children[rank].wait()))
        elif message.event:
            listener(message.event)
        elif outcome := message.result or message.failure:
            outcomes[rank] = outcome.as_error() if isinstance(outcome, Failure) else outcome
    if failures := [outcome for outcome in outcomes.values() if isinstance(outcome, MaskmillError)]:
        raise min(failures, key=lambda failure: isinstance(failure, LostContactError))
    result = outcomes[0]
    assert isinstance(result, TrainResult)
    return result


def _relay(rank: int, child: _Child, inbox: "queue.SimpleQueue[tuple[int, Message | None]]") -> None:
    """None says that the process has ended."""
    assert child.stdout
    with contextlib.suppress(ValueError):  # A line that a kill cut short.
        for line in child.stdout:
            inbox.put((rank, Message.model_validate(json.loads(line))))
    inbox.put((rank, None))


def _death_of(rank: int, status: int) -> MaskmillError:
    if status == -signal.SIGTERM:  # Until the steps begin there is nothing to save, so it is not caught.
        return StoppedError("Stopped before a step was taken. The same command goes on.")
    cause = f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"ended with {status}"
    hint = " If nobody did that, the system ran out of memory." * (status == -signal.SIGKILL)
    return MaskmillError(f"The process of rank {rank} {cause}.{hint} The same command resumes the run.")
