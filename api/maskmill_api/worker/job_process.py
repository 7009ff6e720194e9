"""Running a job in a child process: passing on what it prints, stopping it, and ending its whole tree."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from maskmill.system.children import Child, Parent
from maskmill_api.worker.link import Link
from maskmill_api.worker.reporter import Reporter

# It is called in the child, with the values of the job's spec, and returns the job's result. It must be picklable, and
# may send or raise only what the worker can unpickle without loading PyTorch or Beam.
JobFunction = Callable[[dict[str, Any], Parent], dict[str, Any]]


def run_in_child(
    call: "partial[dict[str, Any]]",
    folder: Path,
    environment: Mapping[str, str],
    link: Link,
    reporter: Reporter,
    meanwhile: Callable[[], None],
    seconds_to_cancel: float,
) -> dict[str, Any]:
    """Return a job's result, or raise its error. `meanwhile` is called again and again, and once more at the end.

    Threads do the rest, so that a cancel or a stop reaches the job while `meanwhile` is busy with a transfer.
    A job that is no longer ours gets `seconds_to_cancel` before it is killed.
    """
    reading, writing = os.pipe()
    log_reader = threading.Thread(target=_pass_on_log, args=[reading, reporter], daemon=True)
    log_reader.start()
    with os.fdopen(writing, "wb") as log:
        child = Child("The job's process", call, environment, own_session=True, folder=folder, log=log)
    with contextlib.suppress(OSError):  # When memory runs out, let the system kill the job and not its worker.
        Path(f"/proc/{child.process.pid}/oom_score_adj").write_text("1000")
    with child, futures.ThreadPoolExecutor() as threads:
        try:
            outcome = threads.submit(child.result, reporter)
            threads.submit(_pass_on_stop, child.process, link, outcome, seconds_to_cancel)
            while not futures.wait([outcome], 0.25).done and child.process.poll() is None:
                meanwhile()
        finally:
            _kill_tree(child.process)
    log_reader.join(10)
    link.check()
    meanwhile()
    return outcome.result()


def _pass_on_log(descriptor: int, reporter: Reporter) -> None:
    with os.fdopen(descriptor, "rb") as lines:
        while line := lines.readline(1 << 16):
            if text := line.decode(errors="replace").rstrip():
                reporter.log(text)


def _pass_on_stop(process: subprocess.Popen[bytes], link: Link, outcome: futures.Future[Any], grace: float) -> None:
    """Ask the job to save and end at a stop or a cancel, and kill it once the attempt is over."""
    has_asked = False
    while not futures.wait([outcome], 0.1).done:
        if link.is_over:
            if grace and not has_asked:
                process.terminate()
                futures.wait([outcome], grace)
            _kill_tree(process)
        elif link.is_stopping and not has_asked:
            has_asked = True
            process.terminate()


def _kill_tree(root: subprocess.Popen[bytes]) -> None:
    """Kill a process, its group and its descendants, some of which have sessions of their own."""
    descendants = []
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(root.pid).children(recursive=True) if root.poll() is None else []
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(root.pid, signal.SIGKILL)
    for process in descendants:
        with contextlib.suppress(psutil.Error):
            process.kill()
