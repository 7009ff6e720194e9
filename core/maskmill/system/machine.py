"""This machine, or the container that we are in: the cores and the memory that it leaves us, and its identity."""

import contextlib
import math
import os
import platform
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _own_cgroups():
        match _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    memory = psutil.virtual_memory().available
    for group in _own_cgroups():
        memory = min([memory, *_numbers(group / "memory.max"), *_numbers(group / "memory.limit_in_bytes")])
    return memory


def boot_id() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{platform.node()} {psutil.boot_time()}"


def process_space() -> str:
    """The same for two processes only if they know each other by their ids, as those of two containers do not."""
    with contextlib.suppress(OSError):
        return f"{boot_id()} {Path('/proc/self/ns/pid').readlink()}"
    return boot_id()


def _own_cgroups() -> list[Path]:
    """Ours and those above them, in either version of cgroups: Docker limits the top one, Slurm an inner one."""
    groups = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            inner = Path(path.lstrip("/"))
            groups += [_CGROUPS / controllers / part for part in (inner, *inner.parents)]
    return groups


def _numbers(*files: Path) -> list[int]:
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):  # No such limit, or "max".
        return []
