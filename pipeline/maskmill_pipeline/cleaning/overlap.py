"""Finding the documents that overlap a test set: they share a run of words with one of its texts.

Words are MinHash's. Lengths are in half words, as a character of a script without spaces counts as half.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.errors import InputError
from maskmill.numeric.arrays import Array
from maskmill.numeric.draws import mix
from maskmill.numeric.kernels import inlined, kernel
from maskmill.phrases import Phrase
from maskmill_pipeline.cleaning.characters import table_for
from maskmill_pipeline.cleaning.hash_sets import add, find, room_for_set
from maskmill_pipeline.cleaning.minhash import BASE, hash_words, room_for_words
from maskmill_pipeline.cleaning.texts import CONTAMINATED, Texts, Verdict

MOST_RUNS = 8_000_000  # Their set takes 128 MiB.
SHORTEST_RUN = 8  # In words. A shorter text occurs by chance, so only a document that is nothing else matches it.
_WHOLE = np.uint64(1)  # Sets the hash of a whole text apart from that of a run.


@dataclass(frozen=True)
class RunIndex:
    """The runs of words in the test sets."""

    runs: Array  # Their distinct hashes.
    is_length: Array  # bool [half words in a full run + 1]: whether some run has this length.

    @staticmethod
    def of(blocks: Iterable[Texts], run_words: int) -> "RunIndex":
        is_length, known = np.zeros(2 * run_words + 1, np.bool_), np.empty(0, np.uint64)
        for texts in blocks:
            runs = np.empty(len(texts.data) // 2 + len(texts), np.uint64)
            table, words = table_for(texts.own_data), room_for_words(texts.offsets)
            count = _list_runs(texts.data, texts.offsets, table, words, is_length, runs)
            known = np.sort(np.concatenate([known, np.sort(runs[:count])]), kind="stable")  # Which merges the two.
            known = known[np.append(True, known[1:] != known[:-1])[: len(known)]]
            if len(known) > MOST_RUNS:
                raise InputError(
                    Phrase("{decontaminate}: the test sets have over {:,} words, which is the limit.", MOST_RUNS),
                    "Name fewer, and clean the output again with the others.",
                )
        return RunIndex(known, is_length)

    @functools.cached_property
    def _slots(self) -> Array:
        _add_each(slots := room_for_set(len(self.runs)), self.runs)
        return slots

    def judge(self, texts: Texts) -> Verdict:
        overlaps, words = np.zeros(len(texts), np.bool_), room_for_words(texts.offsets)
        _look_up(texts.data, texts.offsets, table_for(texts.own_data), words, self._slots, self.is_length, overlaps)
        return Verdict.dropping(overlaps, CONTAMINATED, texts)


@inlined
def _extend(run: Any, length: Any, word: Any) -> tuple[Any, Any]:
    """Return the hash and the length of a run after one more word."""
    return mix(run * BASE + word), length + 2 - np.int64(word & np.uint64(1))


@kernel
def _list_runs(data: Array, offsets: Array, table: Array, words: Array, is_length: Array, runs: Array) -> int:
    """Fill `runs` with each text's full runs, or with all of a shorter text. Return their number."""
    full, count = len(is_length) - 1, 0
    for text in range(len(offsets) - 1):
        own = words[: hash_words(data[offsets[text] : offsets[text + 1]], table, words)]
        for first in range(len(own)):
            run, length, at = np.uint64(0), np.int64(0), first
            while length < full and at < len(own):
                run, length = _extend(run, length, own[at])
                at += 1
            if length < full and first:
                break
            if length < min(full, 2 * SHORTEST_RUN):
                run = mix(run + _WHOLE)
            else:
                is_length[min(int(length), full)] = True
            runs[count] = run
            count += 1
    return count


@kernel
def _add_each(slots: Array, keys: Array) -> None:
    for key in keys:
        add(slots, key)


@kernel
def _look_up(
    data: Array, offsets: Array, table: Array, words: Array, slots: Array, is_length: Array, overlaps: Array
) -> None:
    """Set `overlaps` [documents] for each document that has a run of the set `slots`."""
    full = len(is_length) - 1
    for document in range(len(overlaps)):
        own = words[: hash_words(data[offsets[document] : offsets[document + 1]], table, words)]
        for first in range(len(own)):
            run, length, at = np.uint64(0), np.int64(0), first
            while length < full and at < len(own):
                run, length = _extend(run, length, own[at])
                at += 1
                if is_length[min(length, full)] and slots[find(slots, run)]:
                    overlaps[document] = True
            if not first and at == len(own) and slots[find(slots, mix(run + _WHOLE))]:
                overlaps[document] = True
            if overlaps[document]:
                break
