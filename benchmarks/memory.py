"""Running a command and watching its memory."""

import contextlib
import itertools
import subprocess
import sys
import time
from collections.abc import Sequence

import psutil


def run_maskmill(arguments: Sequence[object]) -> tuple[float, int]:
    """Its seconds, and the peak of the summed resident memory of all its processes."""
    command = [sys.executable, "-m", "maskmill_cli", *map(str, arguments)]
    peak, tree, started = 0, [], time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for look in itertools.takewhile(lambda _: process.poll() is None, itertools.count()):
            with contextlib.suppress(psutil.NoSuchProcess):
                if look % 10 == 0:  # Finding the children reads all processes, on cores that the command needs.
                    tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_info().rss for one in tree))
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(process.stderr.read())
    return seconds, peak
