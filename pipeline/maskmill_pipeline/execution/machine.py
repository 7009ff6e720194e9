"""How many workers this machine, or the container that we are in, can carry."""

from maskmill.system.machine import usable_cores, usable_memory

WORKER_BYTES, DRIVER_BYTES = 1 << 30, 1 << 29


def usable_workers(further_bytes: int = 0) -> int:
    """Return how many workers fit the cores and the memory, if each needs `further_bytes` beyond the usual bound."""
    return max(1, min(usable_cores(), (usable_memory() - DRIVER_BYTES) // (WORKER_BYTES + further_bytes)))
