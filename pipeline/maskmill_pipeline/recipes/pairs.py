"""BERT's and ALBERT's sentence pairs: which tokens of a bucket make each example, and laying them out."""

from typing import Any

import numpy as np

from maskmill.data.examples import Examples
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.draws import below, uniform
from maskmill.numeric.kernels import inlined, kernel
from maskmill_pipeline.recipes.bucket import Bucket, CutSettings, copy_tokens
from maskmill_pipeline.recipes.long_lines import split_long_lines

SPECIAL_TOKENS = 3
# The columns of a table of pairs. Starts and ends are offsets in the bucket's tokens.
A_START, A_END, B_START, B_END, LABEL = range(5)


class Pairer:
    """Draws pairs from a bucket of at least two distinct documents. With `swaps`, the task is ALBERT's order."""

    def __init__(self, bucket: Bucket, settings: CutSettings, swaps: bool = False) -> None:
        self._bucket, self._special, self._swaps = bucket, settings.special, swaps
        self._room, self._short_prob = settings.length - SPECIAL_TOKENS, settings.short_prob
        self._sentences, self._pieces = split_long_lines(bucket, self._room, settings.continues)
        # For each piece, the range of pieces that a random segment must avoid.
        self._own_text = np.stack([np.searchsorted(bucket.hashes, bucket.hashes, side) for side in ("left", "right")])

    def draw(self, key: np.uint64) -> tuple[Array, int]:
        """Make one pass. Return an int32 [examples, 5] table, and how many tokens truncation dropped."""
        table = np.empty((len(self._sentences), 5), np.int32)
        counters = draws.keys(key, self._bucket.keys)
        count, dropped = _draw_pairs(
            self._sentences, self._pieces, self._own_text, counters, self._room, self._short_prob, self._swaps, table
        )
        return table[:count], dropped

    def lay_out(self, table: Array) -> Examples:
        """Return the rows as `[CLS] A [SEP] B [SEP]`, with nothing masked yet."""
        offsets = offsets_of(
            table[:, A_END] - table[:, A_START] + table[:, B_END] - table[:, B_START] + SPECIAL_TOKENS
        )
        input_ids, segment_ids = np.empty((2, offsets[-1]), np.int32)
        _lay_out(self._bucket.tokens, table, offsets, self._special.cls, self._special.sep, input_ids, segment_ids)
        columns = {"input_ids": input_ids, "segment_ids": segment_ids, "next_sentence_labels": table[:, LABEL].copy()}
        return Examples.of_columns(offsets, None, columns)


@inlined
def _extend(sentences: Array, first: Any, stop: Any, target: Any) -> Any:
    """Return the end of the shortest run of sentences from `first` that has `target` tokens, or else `stop`."""
    end = first + 1
    while end < stop and sentences[end] - sentences[first] < target:
        end += 1
    return end


@inlined
def _truncate(pair: Array, room: int, counter: Array) -> Any:
    """Drop tokens from either end of the longer side until the pair [5] fits, and return how many went."""
    excess = max(0, pair[A_END] - pair[A_START] + pair[B_END] - pair[B_START] - room)
    for _ in range(excess):
        start = A_START if pair[A_END] - pair[A_START] > pair[B_END] - pair[B_START] else B_START
        from_front = uniform(counter) < 0.5
        pair[start] += from_front
        pair[start + 1] -= not from_front
    return excess


@kernel
def _draw_pairs(
    sentences: Array,
    pieces: Array,
    own_text: Array,
    counters: Array,
    room: int,
    short_prob: float,
    swaps: bool,
    table: Array,
) -> tuple[int, int]:
    """Fill `table` [sentences, 5] with one pass's pairs, and return their count and the tokens dropped.

    `sentences` and `pieces` are offsets, `own_text` is [2, pieces] and `counters` [pieces]. Label 1 is a random B.
    With `swaps`, it is A and B exchanged, unless there is only one sentence to take them from.
    """
    count, dropped = 0, 0
    for piece in range(len(counters)):
        counter = counters[piece : piece + 1]
        target = 2 + below(counter, room - 1) if uniform(counter) < short_prob else room
        first, stop = pieces[piece], pieces[piece + 1]
        while first < stop:
            end = _extend(sentences, first, stop, target)
            a_end = first + 1 + below(counter, end - first - 1)
            label = end - first == 1 or uniform(counter) < 0.5
            is_random = label and (end - first == 1 or not swaps)
            b_first, b_end = a_end, end
            if is_random:
                own = own_text[1, piece] - own_text[0, piece]
                other = below(counter, len(counters) - own)
                other += own if other >= own_text[0, piece] else 0
                b_first = pieces[other] + below(counter, pieces[other + 1] - pieces[other])
                b_end = _extend(sentences, b_first, pieces[other + 1], target - (sentences[a_end] - sentences[first]))
            pair = table[count]
            a, b = (B_START, A_START) if label and not is_random else (A_START, B_START)
            pair[a], pair[a + 1] = sentences[first], sentences[a_end]
            pair[b], pair[b + 1], pair[LABEL] = sentences[b_first], sentences[b_end], label
            dropped += _truncate(pair, room, counter)
            count += 1
            first = a_end if is_random else end  # Sentences that a random B displaced start the next pair.
    return count, dropped


@kernel
def _lay_out(tokens: Array, table: Array, offsets: Array, cls: int, sep: int, ids: Array, segments: Array) -> None:
    """Write the pairs of `table` [rows, 5] to `ids` and `segments`, each at its place in `offsets` [rows + 1]."""
    for row, pair in enumerate(table):
        start, end = offsets[row], offsets[row + 1]
        second = start + pair[A_END] - pair[A_START] + 2
        ids[start], ids[second - 1], ids[end - 1] = cls, sep, sep
        copy_tokens(ids, start + 1, tokens, pair[A_START], pair[A_END] - pair[A_START])
        copy_tokens(ids, second, tokens, pair[B_START], pair[B_END] - pair[B_START])
        segments[start:second] = 0
        segments[second:end] = 1
