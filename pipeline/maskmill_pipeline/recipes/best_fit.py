"""ModernBERT's rows: whole documents, each as `[CLS] … [SEP]`, packed best-fit. One longer than a row is cut."""

import dataclasses
from collections import OrderedDict

import numpy as np

from maskmill.data.examples import Examples
from maskmill.numeric.arrays import Array, offsets_of, positions_of, select_rows
from maskmill.numeric.kernels import kernel
from maskmill_pipeline.recipes.bucket import Bucket, CutSettings
from maskmill_pipeline.recipes.single import SPECIAL_TOKENS, OneSegment, cut_into_parts

_BAND = 64
_SMALLEST_GAP = 10  # Or a hundredth of the row. Fewer tokens would teach nothing.


class BestFitPacker(OneSegment):
    """Packs a bucket once. Its table holds only the numbers of the packed rows."""

    def __init__(self, bucket: Bucket, settings: CutSettings) -> None:
        super().__init__(bucket, settings)
        offsets, room, length = bucket.line_offsets[bucket.piece_offsets], self._room, settings.length
        parts = cut_into_parts(offsets, room)
        is_cut = np.diff(offsets)[np.searchsorted(offsets, parts[:, 0], side="right") - 1] > room
        parts, rows = fill_gaps(parts, best_fit(parts[:, 1] - parts[:, 0] + SPECIAL_TOKENS, length), is_cut, length)
        self._parts, self._first_parts = parts[np.argsort(rows, kind="stable")], offsets_of(np.bincount(rows))
        self._table = np.arange(len(self._first_parts) - 1)

    def lay_out(self, table: Array) -> Examples:
        chosen, firsts = select_rows(self._first_parts, table)
        documents = super().lay_out(self._parts[chosen])
        positions = positions_of(documents.token_offsets).astype(np.int32)
        return dataclasses.replace(documents.with_rows(documents.token_offsets[firsts]), position_ids=positions)


def fill_gaps(parts: Array, rows: Array, is_cut: Array, length: int) -> tuple[Array, Array]:
    """Where short documents are too few to fill the rows, cut long ones once more, into the gaps.

    Rows that hold only parts of long documents are given up, the emptiest first. No whole document is touched.
    """
    free = length - np.bincount(rows, parts[:, 1] - parts[:, 0] + SPECIAL_TOKENS).astype(np.int64)
    least, fullest_first = max(_SMALLEST_GAP, length // 100 + 1), np.argsort(free, kind="stable")
    gaps = OrderedDict((row, int(free[row])) for row in fullest_first[free[fullest_first] >= least].tolist())
    by_row, firsts = np.argsort(rows, kind="stable"), offsets_of(np.bincount(rows))
    can_go, room = np.bincount(rows, ~is_cut) == 0, sum(gaps.values()) - SPECIAL_TOKENS * len(gaps)
    stays, added = np.ones(len(parts), bool), []
    for donor in fullest_first[can_go[fullest_first]][::-1].tolist():
        own, own_room = by_row[firsts[donor] : firsts[donor + 1]], gaps.get(donor, SPECIAL_TOKENS) - SPECIAL_TOKENS
        if not can_go[donor]:
            continue
        if room - own_room < length - free[donor] + least * len(own):
            break
        gaps.pop(donor, None)
        stays[own], room = False, room - own_room
        for start, end in parts[own].tolist():
            while start < end:
                row, gap = gaps.popitem(last=False)
                size = min(end - start, gap - SPECIAL_TOKENS)
                added.append((start, start + size, row))
                start, room, can_go[row] = start + size, room - gap + SPECIAL_TOKENS, False
                if (rest := gap - size - SPECIAL_TOKENS) >= least:
                    gaps[row], room = rest, room + rest - SPECIAL_TOKENS
                    gaps.move_to_end(row, last=False)
    table = np.concatenate([np.column_stack([parts, rows])[stays], np.array(added, np.int64).reshape(-1, 3)])
    return table[:, :2].astype(np.int32), np.unique(table[:, 2], return_inverse=True)[1]


def best_fit(sizes: Array, capacity: int) -> Array:
    """Return the row of each item. From the largest down, each goes to the row that it leaves least room in."""
    rows, below = np.empty((2, len(sizes)), np.int64)
    tops, band_counts = np.full(capacity + 1, -1), np.zeros(capacity // _BAND + 1, np.int64)
    _best_fit(sizes, np.argsort(-sizes, kind="stable"), tops, below, band_counts, rows)
    return rows


@kernel
def _best_fit(sizes: Array, order: Array, tops: Array, below: Array, band_counts: Array, rows: Array) -> None:
    """Fill `rows` [items] for `sizes` [items], taken in `order`.

    The rows with room `r` are a stack: `tops[r]`, then `below` it. `band_counts` says how many rows each band of _BAND
    rooms has, so that a search can skip the empty ones.
    """
    capacity, opened = len(tops) - 1, 0
    for item in order:
        room = int(sizes[item])
        while room < capacity and tops[room] < 0:
            room = room + 1 if band_counts[room // _BAND] else (room // _BAND + 1) * _BAND
        if room >= capacity:
            row, room, opened = opened, capacity, opened + 1
        else:
            row = tops[room]
            tops[room] = below[row]
            band_counts[room // _BAND] -= 1
        room -= sizes[item]
        rows[item], below[row], tops[room] = row, tops[room], row
        band_counts[room // _BAND] += 1
