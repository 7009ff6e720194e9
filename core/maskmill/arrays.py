"""Ragged data is one flat array plus offsets: row `i` is `values[offsets[i]:offsets[i + 1]]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def rows_of(offsets: Array) -> Array:
    """The row that each value belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def positions_of(offsets: Array) -> Array:
    """Each value's position in its row."""
    positions: Array = np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))
    return positions


def select_rows(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Where the values of `rows` lie in the flat array, and their offsets once gathered."""
    lengths = offsets[rows + 1] - offsets[rows]
    selected = offsets_of(lengths)
    return np.arange(selected[-1]) + np.repeat(offsets[rows] - selected[:-1], lengths), selected
