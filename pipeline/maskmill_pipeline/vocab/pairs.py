"""Byte-pair merging over counted words, in time that is about linear in their length.

The words lie in one array of *cells*, one for each token that they began with. A merged token stays in its first cell,
and its last cell holds minus the number of its cells, so both neighbours are found without links.

Each pair has a list of the places where it has stood, and a row in a heap. A merge updates neither for the pairs that
it breaks. Their counts can only fall, so it is enough to count a pair again when it comes to the top.
"""

import itertools
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel
from maskmill_pipeline.vocab.pair_heap import COLUMNS, COUNT, END, PAIR, START, lift, sink_top

GAP = -1  # The cell before and after each word.
MOST_CELLS = (1 << 31) - 1
_LEAST_COUNT = 2

_RIGHT = (1 << 32) - 1
_WEIGHT, _PLACES, _NEXT = range(3)  # A tally of one neighbour: its pair's count, its places, where its next one goes.
_ROWS, _USED = range(2)  # How full the heap and the places are.


class Pairs:
    """The neighbouring tokens in some words, commonest first. Of two that tie, that with the lower ids is first."""

    def __init__(self, cells: Array, weights: Array, most_tokens: int) -> None:
        """`cells` (int32) is overwritten. `weights` (int32) has the count of each cell's word."""
        self._cells, self._weights = cells, weights
        self._spans = np.ones(most_tokens, np.int64)  # Each token's cells.
        # A cell begins with one pair, and the merge that takes it in makes two.
        self._places = np.empty(3 * len(cells), np.int32)
        self._heap, self._sizes = np.empty((0, COLUMNS), np.int64), np.zeros(2, np.int64)
        self._tallies, self._neighbours = np.zeros((most_tokens, 3), np.int64), np.empty(most_tokens, np.int64)
        self._taken = self._places[:0]

        narrow = cells.astype(np.uint16) if cells.max() < 0xFFFF else cells  # NumPy sorts those in linear time.
        by_token = np.argsort(narrow, kind="stable").astype(np.int32)
        firsts = np.flatnonzero(np.diff(narrow[by_token])) + 1
        for start, end in itertools.pairwise([0, *firsts.tolist(), len(cells)]):
            if (token := int(cells[by_token[start]])) != GAP:
                self._add_pairs_of(token, by_token[start:end], sides=1)

    def take_commonest(self) -> tuple[int, int] | None:
        """Remove and return the first pair, or None if none comes twice."""
        pair, start, end = _take_top(self._cells, self._weights, self._spans, self._places, self._heap, self._sizes)
        self._taken = self._places[start:end]
        return (pair >> 32, pair & _RIGHT) if end else None

    def merge(self, left: int, right: int, token: int) -> None:
        """Put a new token in the place of the pair that was just taken."""
        count = _merge(self._cells, self._spans, self._taken, left, right, token)
        self._add_pairs_of(token, self._taken[:count], sides=2)

    def _add_pairs_of(self, token: int, own: Array, sides: int) -> None:
        rows = self._sizes.item(_ROWS)
        if (needed := rows + sides * min(len(own), len(self._spans))) > len(self._heap):
            filled, self._heap = self._heap[:rows], np.empty((2 * needed, COLUMNS), np.int64)
            self._heap[:rows] = filled
        lists = self._tallies, self._neighbours, self._places, self._heap, self._sizes
        _add_pairs(self._cells, self._weights, token, self._spans.item(token), own, sides, *lists)


@kernel
def _take_top(cells: Array, weights: Array, spans: Array, places: Array, heap: Array, sizes: Array) -> tuple[Any, ...]:
    """Count the top pair again until one holds its count. Remove that, and return it and its range of `places`."""
    while sizes[_ROWS]:
        pair, start = heap[0, PAIR], heap[0, START]
        left, right, count, end = pair >> 32, pair & _RIGHT, 0, start
        for index in range(start, heap[0, END]):
            at = places[index]
            if cells[at] == left and cells[at + spans[left]] == right:
                places[end] = at
                count, end = count + weights[at], end + 1

        holds = count == heap[0, COUNT]
        heap[0, COUNT], heap[0, END] = count, end
        if holds or count < _LEAST_COUNT:
            sizes[_ROWS] -= 1
            for column in range(COLUMNS):
                heap[0, column] = heap[sizes[_ROWS], column]
        sink_top(heap, sizes[_ROWS])
        if holds:
            return pair, start, end
    return 0, 0, 0


@kernel
def _merge(cells: Array, spans: Array, own: Array, left: int, right: int, token: int) -> int:
    """Merge a pair at its places, in ascending order. Keep in `own` those where it did, and return their number."""
    spans[token] = span = spans[left] + spans[right]
    count = 0
    for index in range(len(own)):
        at = own[index]
        if cells[at] == left:  # In "aaa", the first merge takes the start of the second.
            cells[at], cells[at + spans[left]] = token, GAP
            cells[at + span - 1] = -span
            own[count] = at
            count += 1
    return count


@kernel
def _add_pairs(
    cells: Array,
    weights: Array,
    token: int,
    span: int,
    own: Array,
    sides: int,
    tallies: Array,
    neighbours: Array,
    places: Array,
    heap: Array,
    sizes: Array,
) -> None:
    """List the pairs that a token begins at its places `own`, and with two `sides` also those that it ends.

    This is a counting sort by the neighbour. `tallies` [tokens, 3] is zero before and after.
    """
    for looks_back in range(sides):
        found = 0
        for is_placing in range(2):
            for index in range(len(own)):
                at = np.int64(own[index])
                other = cells[at + span]
                if looks_back:
                    at += min(cells[at - 1], GAP)
                    other = cells[at]
                if other == GAP or (looks_back and other == token):  # A token beside itself is listed once.
                    continue
                if not is_placing:
                    if not tallies[other, _PLACES]:
                        neighbours[found] = other
                        found += 1
                    tallies[other, _WEIGHT] += weights[at]
                    tallies[other, _PLACES] += 1
                elif tallies[other, _WEIGHT] >= _LEAST_COUNT:
                    places[tallies[other, _NEXT]] = at
                    tallies[other, _NEXT] += 1
            for index in range(found):
                other = neighbours[index]
                if is_placing:
                    tallies[other, _WEIGHT] = tallies[other, _PLACES] = 0
                elif tallies[other, _WEIGHT] >= _LEAST_COUNT:
                    row = sizes[_ROWS]
                    heap[row, COUNT] = tallies[other, _WEIGHT]
                    heap[row, PAIR] = other << 32 | token if looks_back else token << 32 | other
                    heap[row, START] = tallies[other, _NEXT] = sizes[_USED]
                    heap[row, END] = sizes[_USED] = sizes[_USED] + tallies[other, _PLACES]
                    sizes[_ROWS] += 1
                    lift(heap, row)
