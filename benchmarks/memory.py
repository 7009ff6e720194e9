"""Running a command and watching its memory."""

import contextlib
import itertools
import subprocess
import sys
import time
from collections.abc import Sequence

import psutil


def _counted_elsewhere(process: psutil.Process) -> int:
    """Return the part of a process's resident memory that is other processes' share."""
    memory = process.memory_full_info()
    return memory.rss - getattr(memory, "pss", memory.rss)


def run_maskmill(arguments: Sequence[object]) -> tuple[float, int]:
    """Its seconds, and the peak of its processes' resident memory, with the pages that they share counted once."""
    command = [sys.executable, "-m", "maskmill_cli", *map(str, arguments)]
    peak, tree, shared, started = 0, [], 0, time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for look in itertools.takewhile(lambda _: process.poll() is None, itertools.count()):
            with contextlib.suppress(psutil.Error):
                if look % 20 == 0:  # These two read much, on cores that the command needs.
                    tree = [process, *process.children(recursive=True)]
                    shared = sum(map(_counted_elsewhere, tree))
                peak = max(peak, sum(one.memory_info().rss for one in tree) - shared)
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(process.stderr.read())
    return seconds, peak
