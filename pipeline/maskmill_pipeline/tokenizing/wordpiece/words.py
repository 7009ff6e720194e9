"""Cutting text at the ASCII characters where BERT always ends a word, 64 bytes at a time.

A raw word is a punctuation mark, a line end, or a run of anything else but spaces. BERT may split such a run further.
"""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import bytes_between, inlined, lowest_bit
from maskmill_pipeline.corpus.text.lines import LF

BLOCK_BYTES = 64
_SPACE = ord(" ")
_ALONE = ((LF, LF), tuple(b"!/"), tuple(b":@"), tuple(b"[`"), tuple(b"{~"))  # First and last of each range.


@inlined
def find_words(text: Array, at: Any, stop: Any, starts: Array, ends: Array) -> tuple[Any, Any]:
    """List the first raw words of `text[at:stop]`. Return how many they are, and where to go on.

    `text` has BLOCK_BYTES or more, and `starts` and `ends` have room for more words than that.
    """
    started, ended, was_word, was_run = 0, 0, 0, 0
    while at < stop:
        if started + BLOCK_BYTES >= len(starts):
            return ended, ends[ended - 1]
        words, runs = _classify(text, at, stop)
        continued = runs & (runs << 1 | was_run)
        started = _list_bits(words & ~continued, at, starts, started)
        ended = _list_bits((words << 1 | was_word) & ~continued, at, ends, ended)
        at, was_word, was_run = at + BLOCK_BYTES, words >> 63 & 1, runs >> 63 & 1
    ends[ended] = stop
    return started, stop


@inlined
def _classify(text: Array, at: Any, stop: Any) -> tuple[Any, Any]:
    """Return two masks with a bit for each byte of the block at `at` up to `stop`: in a word, and in a run."""
    loaded = min(at, len(text) - BLOCK_BYTES)
    words, alone = ~bytes_between(text, loaded, _SPACE, _SPACE), 0
    for first, last in _ALONE:
        alone |= bytes_between(text, loaded, first, last)
    inside = np.int64(~np.uint64(0) >> np.uint64(max(0, at + BLOCK_BYTES - stop)))
    return words >> (at - loaded) & inside, (words & ~alone) >> (at - loaded) & inside


@inlined
def _list_bits(bits: Any, at: Any, offsets: Array, count: Any) -> Any:
    while bits:
        offsets[np.uint64(count)] = at + lowest_bit(bits)
        bits, count = bits & (bits - 1), count + 1
    return count
