"""Running a command and watching its memory."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Sequence

import psutil


def run_maskmill(arguments: Sequence[object]) -> tuple[float, int]:
    """Its seconds, and the peak of the summed resident memory of all its processes."""
    command = [sys.executable, "-m", "maskmill_cli", *map(str, arguments)]
    peak, started = 0, time.perf_counter()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        if process.returncode:
            sys.exit(process.stderr.read())
    return seconds, peak
