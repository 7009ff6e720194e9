"""Sets of 64-bit hashes for kernels: arrays whose size is a power of two, in which 0 marks a free slot."""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined


def room_for_set(members: int) -> Array:
    """Return an array that is an empty set for up to so many members."""
    return np.zeros(1 << int(2 * members + 1).bit_length(), np.uint64)


@inlined
def clear_for(room: Array, members: Any) -> int:
    """Clear a start of `room` that so many members fill by half at most, and return its size."""
    size = 2
    while size <= 2 * members:
        size *= 2
    for slot in range(size):
        room[slot] = 0
    return size


@inlined
def find(slots: Array, key: Any) -> Any:
    """Return the slot that holds a well-mixed key, or else the free one where it belongs. Its lowest bit is lost."""
    key, last = key | np.uint64(1), np.uint64(len(slots) - 1)
    slot = key >> np.uint64(32) & last
    while slots[slot] and slots[slot] != key:
        slot = slot + np.uint64(1) & last
    return slot


@inlined
def add(slots: Array, key: Any) -> bool:
    """Add a key, and return whether it is new."""
    slot = find(slots, key)
    is_new = not slots[slot]
    slots[slot] = key | np.uint64(1)
    return is_new
