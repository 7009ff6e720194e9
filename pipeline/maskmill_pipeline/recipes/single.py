"""Examples of one segment, `[CLS] … [SEP]`: RoBERTa's packed sentences, and windows of k-mers.

All use each token of a bucket exactly once in a pass. A table's row is a start and an end in `_tokens`.
"""

import numpy as np

from maskmill.data.examples import Examples
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of, positions_of, rows_of
from maskmill.numeric.draws import uniform
from maskmill.numeric.kernels import copy, kernel
from maskmill.tokenizer.info import SpecialIds
from maskmill_pipeline.recipes.long_lines import split_long_lines
from maskmill_pipeline.stages.exchange import Bucket, copy_tokens

SPECIAL_TOKENS = 2


class OneSegment:
    _tokens: Array
    _special: SpecialIds

    def lay_out(self, table: Array) -> Examples:
        offsets = offsets_of(table[:, 1] - table[:, 0] + SPECIAL_TOKENS)
        input_ids = np.empty(offsets[-1], np.int32)
        _lay_out(self._tokens, table, offsets, self._special.cls, self._special.sep, input_ids)
        return Examples.of_columns(offsets, None, {"input_ids": input_ids})


class Packer(OneSegment):
    """Pieces follow one another in random order with a separator between, and a row takes whole sentences."""

    def __init__(self, bucket: Bucket, length: int, special: SpecialIds, continues: Array) -> None:
        room = length - SPECIAL_TOKENS
        sentences, pieces = split_long_lines(bucket, room, continues)
        self._special = special
        self._tokens = np.empty(len(bucket.tokens) + len(bucket.keys), bucket.tokens.dtype)
        table = np.empty((len(sentences), 2), np.int32)
        count = _pack(
            bucket.tokens, sentences, pieces, np.argsort(bucket.keys), room, special.sep, self._tokens, table
        )
        self._table = table[:count].copy()

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        return self._table, 0


class Windower(OneSegment):
    """Half of the windows are full, and the others have a uniform number of bases."""

    def __init__(self, bucket: Bucket, length: int, special: SpecialIds, kmer_size: int) -> None:
        self._bucket, self._tokens, self._special = bucket, bucket.tokens, special
        self._room, self._kmer_size = length - SPECIAL_TOKENS, kmer_size

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        bucket = self._bucket
        piece_of_run = rows_of(bucket.piece_offsets)
        counters = draws.keys(key, bucket.keys[piece_of_run] + np.arange(len(piece_of_run), dtype=np.uint64))
        is_start = np.zeros(len(bucket.tokens) + 1, np.bool_)
        _cut_windows(bucket.line_offsets, counters, self._room, self._kmer_size, is_start)
        bounds = np.flatnonzero(is_start).astype(np.int32)
        return np.stack([bounds[:-1], bounds[1:]], axis=1), 0


class Tiler(OneSegment):
    """All windows are full, but for the last of a run."""

    def __init__(self, bucket: Bucket, length: int, special: SpecialIds) -> None:
        self._tokens, self._special = bucket.tokens, special
        self._table = cut_into_parts(bucket.line_offsets, length - SPECIAL_TOKENS)

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        return self._table, 0


def cut_into_parts(offsets: Array, room: int) -> Array:
    """[parts, 2]: starts and ends that cover each row with full parts, and then what is left of it."""
    firsts = offsets_of(-(-np.diff(offsets) // room))
    rows = rows_of(firsts)
    starts = offsets[rows] + room * positions_of(firsts)
    return np.stack([starts, np.minimum(starts + room, offsets[rows + 1])], axis=1).astype(np.int32)


@kernel
def _pack(
    tokens: Array, sentences: Array, pieces: Array, order: Array, room: int, sep: int, joined: Array, table: Array
) -> int:
    """Write the pieces to `joined` in `order`, each with a separator, and its rows to `table`. Returns how many."""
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
    for row in range(len(table)):
        ids[offsets[row]], ids[offsets[row + 1] - 1] = cls, sep
        copy_tokens(ids, offsets[row] + 1, tokens, table[row, 0], table[row, 1] - table[row, 0])
