"""Examples of one segment, `[CLS] … [SEP]`: RoBERTa's packed sentences, and windows of k-mers.

All use each token of a bucket exactly once in a pass. A table's row is a start and an end in `_tokens`.
"""

import numpy as np

from maskmill.data.examples import Examples
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of, positions_of, rows_of
from maskmill.numeric.draws import uniform
from maskmill.numeric.kernels import copy, kernel
from maskmill_pipeline.recipes.bucket import Bucket, CutSettings, copy_tokens
from maskmill_pipeline.recipes.long_lines import split_long_lines

SPECIAL_TOKENS = 2


class OneSegment:
    """The base of these cutters. One whose rows are the same in every pass only has to set `_table`."""

    _table: Array

    def __init__(self, bucket: Bucket, settings: CutSettings) -> None:
        self._bucket, self._tokens, self._settings = bucket, bucket.tokens, settings
        self._room = settings.length - SPECIAL_TOKENS

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        return self._table, 0

    def lay_out(self, table: Array) -> Examples:
        offsets = offsets_of(table[:, 1] - table[:, 0] + SPECIAL_TOKENS)
        input_ids, special = np.empty(offsets[-1], np.int32), self._settings.special
        _lay_out(self._tokens, table, offsets, special.cls, special.sep, input_ids)
        return Examples.of_columns(offsets, None, {"input_ids": input_ids})


class Packer(OneSegment):
    """RoBERTa's rows: pieces follow in random order with a separator between, and a row takes whole sentences."""

    def __init__(self, bucket: Bucket, settings: CutSettings) -> None:
        super().__init__(bucket, settings)
        sentences, pieces = split_long_lines(bucket, self._room, settings.continues)
        self._tokens = np.empty(len(bucket.tokens) + len(bucket.keys), bucket.tokens.dtype)
        table, order = np.empty((len(sentences), 2), np.int32), np.argsort(bucket.keys)
        count = _pack(bucket.tokens, sentences, pieces, order, self._room, settings.special.sep, self._tokens, table)
        self._table = table[:count].copy()


class Windower(OneSegment):
    """DNABERT's windows: half of them are full, and the others have a uniformly drawn number of bases."""

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        bucket = self._bucket
        piece_of_run = rows_of(bucket.piece_offsets)
        counters = draws.keys(key, bucket.keys[piece_of_run] + np.arange(len(piece_of_run), dtype=np.uint64))
        is_start = np.zeros(len(bucket.tokens) + 1, np.bool_)
        _cut_windows(bucket.line_offsets, counters, self._room, self._settings.kmer_size, is_start)
        bounds = np.flatnonzero(is_start).astype(np.int32)
        return np.stack([bounds[:-1], bounds[1:]], axis=1), 0


class Tiler(OneSegment):
    """Windows of DNA or of a protein, which are all full but for the last of a run."""

    def __init__(self, bucket: Bucket, settings: CutSettings) -> None:
        super().__init__(bucket, settings)
        self._table = cut_into_parts(bucket.line_offsets, self._room)


def cut_into_parts(offsets: Array, room: int) -> Array:
    """Return int32 [parts, 2] starts and ends that cover each range of `offsets` with full parts and a rest."""
    firsts = offsets_of(-(-np.diff(offsets) // room))
    rows = rows_of(firsts)
    starts = offsets[rows] + room * positions_of(firsts)
    return np.stack([starts, np.minimum(starts + room, offsets[rows + 1])], axis=1).astype(np.int32)


@kernel
def _pack(
    tokens: Array, sentences: Array, pieces: Array, order: Array, room: int, sep: int, joined: Array, table: Array
) -> int:
    """Copy the pieces to `joined` in `order`, each with a separator. Fill `table` [rows, 2], and return its rows."""
    at, rows = 0, 0
    for piece in order:
        for sentence in range(pieces[piece], pieces[piece + 1]):
            size = sentences[sentence + 1] - sentences[sentence]
            if rows == 0 or at + size - table[rows - 1, 0] > room:
                table[rows, 0] = at
                rows += 1
            copy(joined, at, tokens, sentences[sentence], size)
            at += size
            table[rows - 1, 1] = at
        joined[at] = sep
        at += 1
    return rows


@kernel
def _cut_windows(runs: Array, counters: Array, room: int, kmer_size: int, is_start: Array) -> None:
    """Mark in `is_start` [tokens + 1] where each window starts, and the end of the last."""
    for run in range(len(counters)):
        counter, at = counters[run : run + 1], runs[run]
        is_start[at] = is_start[runs[run + 1]] = True
        while runs[run + 1] - at > room:
            bases = room + kmer_size - 1
            if uniform(counter) < 0.5:
                bases = max(kmer_size, int(uniform(counter) * bases))
            at += bases - kmer_size + 1
            is_start[at] = True


@kernel
def _lay_out(tokens: Array, table: Array, offsets: Array, cls: int, sep: int, ids: Array) -> None:
    """Write the ranges of `table` [rows, 2] to `ids`, each at its place in `offsets` [rows + 1]."""
    for row in range(len(table)):
        ids[offsets[row]], ids[offsets[row + 1] - 1] = cls, sep
        copy_tokens(ids, offsets[row] + 1, tokens, table[row, 0], table[row, 1] - table[row, 0])
