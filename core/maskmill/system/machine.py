"""The cores, the memory and the identity of this machine, or of the container that we are in."""

import contextlib
import math
import os
import platform
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return how many cores we may use, given our affinity and the limits of our cgroups."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _own_cgroups():
        match _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """Return the bytes of memory that are available, or a cgroup's limit if that is lower."""
    memory = psutil.virtual_memory().available
    for group in _own_cgroups():
        memory = min([memory, *_numbers(group / "memory.max"), *_numbers(group / "memory.limit_in_bytes")])
    return memory


def boot_id() -> str:
    """Return a name that differs between machines, and changes when this one restarts."""
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{platform.node()} {psutil.boot_time()}"


def process_space() -> str:
    """Return a name that processes share only if they can find each other by id, which two containers' cannot."""
    with contextlib.suppress(OSError):
        return f"{boot_id()} {Path('/proc/self/ns/pid').readlink()}"
    return boot_id()


def _own_cgroups() -> list[Path]:
    """Return our cgroups and their parents, in either version: Docker limits the top one, and Slurm an inner one."""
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
