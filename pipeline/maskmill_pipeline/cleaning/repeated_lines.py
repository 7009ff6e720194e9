"""Lines that many documents share, such as headers, footers and cookie notices.

Lines are compared without the white space around them. One that has no letter or number never counts.
"""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import copy, inlined, kernel
from maskmill_pipeline.cleaning.characters import IN_WORD, entry_at, stripped, table_for
from maskmill_pipeline.cleaning.hash_sets import add, clear_for, find, room_for_set
from maskmill_pipeline.cleaning.texts import ONLY_REPEATED_LINES, Texts, Verdict, line_end
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.pieces import hash_bytes


def count_lines(texts: Texts) -> tuple[Array, Array]:
    """Return the hashes of the distinct lines, and how many of the documents have each."""
    lines = np.diff(np.searchsorted(np.flatnonzero(texts.data == LF), texts.offsets)) + 1
    hashes, room = np.empty(lines.sum(), np.uint64), room_for_set(lines.max(initial=0))
    count = _list_lines(texts.data, texts.offsets, table_for(texts.own_data), lines, room, hashes)
    return np.unique(hashes[:count], return_counts=True)


def remove_lines(texts: Texts, hashes: Array) -> Verdict:
    """Remove the lines with these hashes. A document that is left without words is dropped."""
    out, offsets = np.empty(len(texts.own_data), np.uint8), np.zeros(len(texts) + 1, np.int64)
    is_emptied, room = np.zeros(len(texts), np.bool_), room_for_set(len(hashes))
    removed = _remove(texts.data, texts.offsets, table_for(texts.own_data), hashes, room, out, offsets, is_emptied)
    return Verdict.dropping(is_emptied, ONLY_REPEATED_LINES, Texts(out, offsets), removed_repeated_lines=removed)


@inlined
def _line_hash(text: Array, start: Any, end: Any, table: Array) -> Any:
    """Return the line's hash, or 0 if it does not count."""
    start, end = stripped(text, start, end, table)
    at = start
    while at < end:
        entry, size = entry_at(text, at, table)
        if entry & IN_WORD:
            return hash_bytes(text, start, end, np.uint64(0)) | np.uint64(1)
        at += size
    return np.uint64(0)


@kernel
def _list_lines(data: Array, offsets: Array, table: Array, lines: Array, room: Array, hashes: Array) -> int:
    """Fill `hashes` with those of each document's distinct lines. `lines` [documents] says how many there may be."""
    count = 0
    for document in range(len(lines)):
        text, seen = data[offsets[document] : offsets[document + 1]], room[: clear_for(room, lines[document])]
        start = np.int64(0)
        while start < len(text):
            end = line_end(text, start)
            key = _line_hash(text, start, end, table)
            if key and add(seen, key):
                hashes[count] = key
                count += 1
            start = end + 1
    return count


@kernel
def _remove(
    data: Array,
    offsets: Array,
    table: Array,
    hashes: Array,
    slots: Array,
    out: Array,
    out_offsets: Array,
    is_emptied: Array,
) -> int:
    """Copy the documents to `out` without the lines in `hashes`, and return how many those were."""
    for key in hashes:
        add(slots, key)
    written, removed = np.int64(0), 0
    for document in range(len(is_emptied)):
        text, first, start = data[offsets[document] : offsets[document + 1]], written, np.int64(0)
        removed_before, has_words, follows_gap = removed, False, False
        last_end = written
        while start < len(text):
            end = line_end(text, start)
            key, (left, right) = _line_hash(text, start, end, table), stripped(text, start, end, table)
            if key and slots[find(slots, key)]:
                removed += 1
                follows_gap = bool(written == first or written > last_end + 1)  # Then no second one is to come.
            elif left < right or not follows_gap:
                size = min(end + 1, len(text)) - start
                copy(out, written, text, start, size)
                if left < right:
                    last_end, has_words, follows_gap = written + end - start, has_words or key != 0, False
                written += size
            start = end + 1
        if removed > removed_before:
            written, is_emptied[document] = last_end, not has_words
        out_offsets[document + 1] = written
    return removed
