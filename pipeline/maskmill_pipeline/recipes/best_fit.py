"""ModernBERT's rows: whole documents, each as `[CLS] … [SEP]`, packed best-fit. One longer than a row is cut."""

import dataclasses

import numpy as np

from maskmill.arrays import Array, offsets_of, positions_of, select_rows
from maskmill.examples import Examples
from maskmill.kernels import kernel
from maskmill.manifest import SpecialIds
from maskmill_pipeline.exchange import Bucket
from maskmill_pipeline.recipes.single import SPECIAL_TOKENS, OneSegment, cut_into_parts

_BAND = 64


class BestFitPacker(OneSegment):
    """A table's row is the number of a packed row."""

    def __init__(self, bucket: Bucket, length: int, special: SpecialIds) -> None:
        self._tokens, self._special = bucket.tokens, special
        parts = cut_into_parts(bucket.line_offsets[bucket.piece_offsets], length - SPECIAL_TOKENS)
        rows = best_fit(parts[:, 1] - parts[:, 0] + SPECIAL_TOKENS, length)
        self._parts, self._first_parts = parts[np.argsort(rows, kind="stable")], offsets_of(np.bincount(rows))

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        return np.arange(len(self._first_parts) - 1), 0

    def lay_out(self, table: Array) -> Examples:
        chosen, firsts = select_rows(self._first_parts, table)
        documents = super().lay_out(self._parts[chosen])
        positions = positions_of(documents.token_offsets).astype(np.int32)
        return dataclasses.replace(documents.with_rows(documents.token_offsets[firsts]), position_ids=positions)


def best_fit(sizes: Array, capacity: int) -> Array:
    """The row of each item. From the largest down, each goes to the row that it leaves least room in."""
    rows, below = np.empty((2, len(sizes)), np.int64)
    tops, band_counts = np.full(capacity + 1, -1), np.zeros(capacity // _BAND + 1, np.int64)
    _best_fit(sizes, np.argsort(-sizes, kind="stable"), tops, below, band_counts, rows)
    return rows


@kernel
def _best_fit(sizes: Array, order: Array, tops: Array, below: Array, band_counts: Array, rows: Array) -> None:
    """The rows with room `r` are a stack: `tops[r]`, then `below` it. `band_counts` lets a search skip empty ones."""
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
