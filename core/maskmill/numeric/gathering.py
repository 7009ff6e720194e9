"""Gathering rows from several ragged arrays into one.

Row `i` of the result is row `rows[i]` of the source whose `places` hold `i`. A batch takes a row or two from each of
many blocks, so calls cost more than copying does, and there is only one for each source.
"""

from collections.abc import Sequence

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import copy, kernel


def gather_offsets(sources: Sequence[Array], places: Sequence[Array], rows: Array) -> Array:
    """Return the offsets of the gathered rows, given each source's offsets. Raise IndexError for a missing row."""
    lengths = np.zeros(len(rows), np.int64)
    for offsets, own in zip(sources, places, strict=True):
        if not _measure_rows(offsets, own, rows, lengths):
            raise IndexError(f"Rows {rows[own]} are not all among {len(offsets) - 1}.")
    return offsets_of(lengths)


def gather_column(
    sources: Sequence[tuple[Array, Array]], places: Sequence[Array], rows: Array, gathered_offsets: Array
) -> Array:
    """Return the gathered values. Each source is values and offsets, whose rows `gather_offsets` has accepted."""
    gathered = np.empty(gathered_offsets[-1], sources[0][0].dtype)
    if not len(gathered):
        return gathered
    for (values, offsets), own in zip(sources, places, strict=True):
        if offsets[-1] > len(values):  # The kernel checks no bounds.
            raise IndexError(f"The offsets end at {offsets[-1]}, and there are {len(values)} values.")
        _copy_rows(np.ascontiguousarray(values), offsets, own, rows, gathered, gathered_offsets)
    return gathered


@kernel
def _measure_rows(offsets: Array, places: Array, rows: Array, lengths: Array) -> bool:
    """Fill `lengths` [rows] at `places` from one source's `offsets`. Return False if a row does not exist."""
    for place in places:
        row = rows[place]
        if not 0 <= row < len(offsets) - 1:
            return False
        lengths[place] = offsets[row + 1] - offsets[row]
    return True


@kernel
def _copy_rows(
    values: Array, offsets: Array, places: Array, rows: Array, target: Array, target_offsets: Array
) -> None:
    """Copy one source's rows into `target` [values], whose offsets are [rows + 1], at `places` [its rows]."""
    for place in places:
        start = target_offsets[place]
        copy(target, start, values, offsets[rows[place]], target_offsets[place + 1] - start)
