"""How many workers this machine, or the container that we are in, can carry."""

from maskmill.machine import usable_cores, usable_memory

WORKER_BYTES, DRIVER_BYTES = 1 << 30, 1 << 29


def usable_workers() -> int:
    return max(1, min(usable_cores(), (usable_memory() - DRIVER_BYTES) // WORKER_BYTES))
