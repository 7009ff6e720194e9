"""Rows from several ragged arrays as one. Row `i` is row `rows[i]` of the source whose `places` hold `i`.

A batch takes a row or two from each of many blocks, so the cost is in the calls: there is one for each source.
"""

from collections.abc import Sequence

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import copy, kernel


def gather_offsets(sources: Sequence[Array], places: Sequence[Array], rows: Array) -> Array:
    lengths = np.zeros(len(rows), np.int64)
    for offsets, own in zip(sources, places, strict=True):
        if not _measure_rows(offsets, own, rows, lengths):
            raise IndexError(f"Rows {rows[own]} are not all among {len(offsets) - 1}.")
    return offsets_of(lengths)


def gather_column(
    sources: Sequence[tuple[Array, Array]], places: Sequence[Array], rows: Array, gathered_offsets: Array
) -> Array:
    """Each source is its values and their offsets. `gather_offsets` must have accepted the rows."""
    gathered = np.empty(gathered_offsets[-1], sources[0][0].dtype)
    for (values, offsets), own in zip(sources, places, strict=True) if len(gathered) else ():
        if offsets[-1] > len(values):  # The kernel checks no bounds.
            raise IndexError(f"The offsets end at {offsets[-1]}, and there are {len(values)} values.")
        _copy_rows(np.ascontiguousarray(values), offsets, own, rows, gathered, gathered_offsets)
    return gathered


@kernel
def _measure_rows(offsets: Array, places: Array, rows: Array, lengths: Array) -> bool:
    """Fill `lengths` [rows] at `places`. False if a row does not exist."""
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
    """Fill the rows of `target` at `places`."""
    for place in places:
        start = target_offsets[place]
        copy(target, start, values, offsets[rows[place]], target_offsets[place + 1] - start)
