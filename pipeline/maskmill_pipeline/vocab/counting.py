"""Counting the distinct words of a sample, on all cores. Where a word ends is the caller's to say."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from maskmill.events import Listener, Progress
from maskmill.numeric.arrays import Array, lengths_of, offsets_of
from maskmill.numeric.kernels import copy, kernel
from maskmill.system.machine import usable_cores
from maskmill_pipeline.corpus.text.pieces import hash_bytes
from maskmill_pipeline.tokenizing.unseen import CODE_POINTS, unseen_characters

_BATCH_BYTES = 1 << 20
_MOST_THREADS = 16  # Each takes some tens of MiB, and more would only wait for Python's part.

# From UTF-8 to that text as it is to be counted, and the start and the end of each word in it, as int64 [words, 2].
Cutter = Callable[[Array], tuple[Array, Array]]


class Words(NamedTuple):
    text: Array  # uint8: the words one after another
    offsets: Array  # int64 [words + 1]
    counts: Array  # int64 [words]

    def items(self) -> Iterator[tuple[bytes, int]]:
        text = self.text.tobytes()
        words = (text[start:end] for start, end in itertools.pairwise(self.offsets.tolist()))
        return zip(words, self.counts.tolist(), strict=True)


def characters_of(sample: Sequence[bytes]) -> str:
    """Return ASCII, and once each the sample's other characters."""
    none_seen = np.zeros(CODE_POINTS, np.uint8)
    found = {*"".join(unseen_characters(_joined(batch), none_seen) for batch in _batches(sample))}
    return bytes(range(128)).decode() + "".join(sorted(found))


def count_words(sample: Sequence[bytes], cut: Cutter, listener: Listener) -> Words:
    """Return the distinct words, in the order in which they first come."""

    def count(batch: Sequence[bytes]) -> Words:
        text, bounds = cut(_joined(batch))
        return _added_up(text, bounds, np.ones(len(bounds), np.int64))

    batches, counted = _batches(sample), []
    total, done = sum(map(len, sample)), 0
    listener(Progress("Counting words", done, total, "bytes"))
    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
        for batch, words in zip(batches, pool.map(count, batches), strict=True):
            counted.append(words)
            listener(Progress("Counting words", done := done + sum(map(len, batch)), total, "bytes"))
    offsets = offsets_of(np.concatenate([lengths_of(words.offsets) for words in counted]))
    text = np.concatenate([words.text for words in counted])
    counts = np.concatenate([words.counts for words in counted])
    counted.clear()
    return _added_up(text, np.column_stack([offsets[:-1], offsets[1:]]), counts)


def _batches(sample: Sequence[bytes]) -> list[Sequence[bytes]]:
    starts = offsets_of(np.fromiter(map(len, sample), np.int64))[:-1]
    firsts = np.flatnonzero(np.diff(starts // _BATCH_BYTES)) + 1
    return [sample[first:last] for first, last in itertools.pairwise([0, *firsts, len(sample)])]


def _joined(batch: Sequence[bytes]) -> Array:
    return np.frombuffer(bytearray().join(batch), np.uint8)  # Kernels would be compiled again for a read-only array.


def _added_up(text: Array, bounds: Array, counts: Array) -> Words:
    """Return each distinct word once, with the sum of its counts."""
    slots, hashes = np.zeros(2 << len(bounds).bit_length(), np.uint32), np.empty(len(bounds), np.uint64)
    found = Words(np.empty_like(text), np.zeros(len(bounds) + 1, np.int64), np.zeros_like(counts))
    size = _add_up(text, bounds, counts, slots, hashes, *found)
    return Words(
        found.text[: found.offsets[size]].copy(), found.offsets[: size + 1].copy(), found.counts[:size].copy()
    )


@kernel
def _add_up(
    text: Array, bounds: Array, counts: Array, slots: Array, hashes: Array, out: Array, offsets: Array, sums: Array
) -> int:
    """Fill `out`, `offsets` and `sums` with the distinct words, and return how many they are.

    `slots` is an empty hash table of their numbers, from 1. Words are told apart by their 64-bit `hashes` alone.
    """
    size, last_slot = 0, len(slots) - 1
    for word in range(len(bounds)):
        start, end = bounds[word, 0], bounds[word, 1]
        key = hash_bytes(text, start, end, np.uint64(0))
        slot = np.int64(key) & last_slot
        while slots[slot] and hashes[slots[slot] - 1] != key:
            slot = (slot + 1) & last_slot
        if not slots[slot]:
            copy(out, offsets[size], text, start, end - start)
            hashes[size], offsets[size + 1] = key, offsets[size] + end - start
            size += 1
            slots[slot] = size
        sums[slots[slot] - 1] += counts[word]
    return size
