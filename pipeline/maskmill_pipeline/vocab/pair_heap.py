"""A binary heap of pairs of tokens, as int64 [rows, COLUMNS]. On top is the highest count, then the lowest pair."""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel

COLUMNS = 4
COUNT, PAIR, START, END = range(COLUMNS)  # A pair is left << 32 | right. The last two are the range of its places.


@kernel
def _is_ahead(heap: Array, row: Any, other: Any) -> bool:
    lead = heap[row, COUNT] - heap[other, COUNT]
    return bool(lead > 0 or (lead == 0 and heap[row, PAIR] < heap[other, PAIR]))


@kernel
def _swap(heap: Array, row: Any, other: Any) -> None:
    for column in range(COLUMNS):
        heap[row, column], heap[other, column] = heap[other, column], heap[row, column]


@kernel
def lift(heap: Array, row: Any) -> None:
    """Move a new last row up to its place."""
    while row and _is_ahead(heap, row, (row - 1) // 2):
        _swap(heap, row, (row - 1) // 2)
        row = (row - 1) // 2


@kernel
def sink_top(heap: Array, rows: Any) -> None:
    """Move a changed first row down to its place."""
    row = np.int64(0)
    while 2 * row + 1 < rows:
        child = 2 * row + 1
        if child + 1 < rows and _is_ahead(heap, child + 1, child):
            child += 1
        if not _is_ahead(heap, child, row):
            break
        _swap(heap, child, row)
        row = child
