"""Ragged data is one flat array plus offsets: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def offsets_of(lengths: Array) -> Array:
    """Return the int64 offsets [rows + 1] of rows with these lengths."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def lengths_of(offsets: Array) -> Array:
    """Return each row's length. For a small batch, the checks in `np.diff` would cost more than the work."""
    lengths: Array = offsets[1:] - offsets[:-1]
    return lengths


def rows_of(offsets: Array) -> Array:
    """Return the row that each value belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), lengths_of(offsets))


def positions_of(offsets: Array) -> Array:
    """Return each value's position in its row."""
    positions: Array = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths_of(offsets))
    return positions


def select_rows(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Return where the values of `rows` lie in the flat array, and their offsets once they are gathered."""
    lengths = offsets[rows + 1] - offsets[rows]
    selected = offsets_of(lengths)
    return np.arange(selected[-1]) + np.repeat(offsets[rows] - selected[:-1], lengths), selected


def places_of_equal_rows(table: Array) -> tuple[list[list[int]], list[Array]]:
    """Return the distinct rows of a table that is not empty, in ascending order, and where each occurs."""
    order = np.lexsort(table.T[::-1])
    ordered = table[order]
    firsts = [0, *(np.flatnonzero((ordered[1:] != ordered[:-1]).any(axis=1)) + 1).tolist()]
    return ordered[firsts].tolist(), [order[start:stop] for start, stop in itertools.pairwise([*firsts, len(order)])]
