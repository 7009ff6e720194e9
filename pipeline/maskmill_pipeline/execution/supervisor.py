"""Running the pipeline in a child process, so that any end of it has a cause and its log stays off the terminal."""

import contextlib
import functools
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from maskmill.errors import HandOver, MaskmillError
from maskmill.events import Listener, Notice, Progress
from maskmill.storage.local_folder import LocalFolder
from maskmill.system.scratch import scratch_folder
from maskmill_pipeline.stages.preparation import JOB, LOG, Preparation
from maskmill_pipeline.stages.reporting import Crash, Message, Outcome

START, CANCEL, HAND_OVER = b"s", b"c", b"h"
_SECONDS_TO_CANCEL = 120
# glibc would keep a freed bucket's arrays for each thread, and memory would grow with the corpus.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}


@contextlib.contextmanager
def runner_process(job: Preparation) -> Iterator[Callable[[Listener], Outcome]]:
    """Start the process, which loads Beam while the caller checks a sample. It runs the job once it is called."""
    folder = job.scratch if isinstance(job.scratch, LocalFolder) else job.own_cache
    folder.put(JOB, job.model_dump_json().encode())
    log_path = folder.path / LOG
    # -P keeps a user's `random.py` in the working folder from shadowing a module.
    command = [sys.executable, "-P", "-m", "maskmill_pipeline.execution.runners", str(folder)]
    environment = {"RAYON_NUM_THREADS": str(job.workers), "OPENBLAS_NUM_THREADS": "1", **_ALLOCATOR, **os.environ}
    pipe = subprocess.PIPE
    with (
        log_path.open("wb") as log,
        scratch_folder() as temporary,  # For Beam and Dask, which get no chance to clean up.
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=log, env={**environment, "TMPDIR": str(temporary)}
        ) as child,
    ):
        try:
            yield functools.partial(_run, child, log_path, job.spec.is_distributed)
        finally:
            child.kill()


def _order(child: "subprocess.Popen[bytes]", order: bytes) -> None:
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):
        os.write(child.stdin.fileno(), order)


def _run(child: "subprocess.Popen[bytes]", log_path: Path, is_distributed: bool, listener: Listener) -> Outcome:
    try:
        _order(child, START)
        return _outcome(child, log_path, listener)
    except KeyboardInterrupt as interrupt:
        if is_distributed:
            _order(child, HAND_OVER if isinstance(interrupt, HandOver) else CANCEL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_SECONDS_TO_CANCEL)
        raise


def _outcome(child: "subprocess.Popen[bytes]", log_path: Path, listener: Listener) -> Outcome:
    assert child.stdout
    for message in _messages(child.stdout):
        if isinstance(message, Progress | Notice):
            listener(message)
        elif isinstance(message, Crash):
            raise MaskmillError(f"A pipeline worker failed with {message.cause}. See {log_path}.")
        elif isinstance(message, MaskmillError):
            raise message
        else:
            return message
    raise MaskmillError(f"{_cause_of_death(child.wait())} Its log is {log_path}.")


def _messages(pipe: IO[bytes]) -> Iterator[Message]:
    while True:
        try:
            yield pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            return


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGKILL:
        return (
            "The pipeline's worker process was killed (SIGKILL). If nobody did that, the system ran out of memory: "
            "run the command again with fewer --workers."
        )
    if status < 0:
        return f"The pipeline's worker process was killed by signal {-status} ({signal.strsignal(-status)})."
    return f"The pipeline's worker process ended early with status {status}."
