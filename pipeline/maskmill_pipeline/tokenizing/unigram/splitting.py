"""Splitting one word into the pieces whose scores have the highest sum."""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined, kernel, prefetch
from maskmill_pipeline.corpus.text.utf8 import read_character
from maskmill_pipeline.tokenizing.trie import NONE
from maskmill_pipeline.tokenizing.unigram.character_trie import ROOT, child, first_slot, follower_bit, hashed, token_of
from maskmill_pipeline.tokenizing.unigram.forms import CUT, START
from maskmill_pipeline.tokenizing.unigram.pieces import Pieces

_LEAD_BITS = np.array([0x00, 0xC0, 0xE0, 0xF0])  # Of a UTF-8 character's first byte, by the bytes after it.
_PLACE = (1 << 32) - 1


class Room(NamedTuple):
    """Arrays to work in. A place is the index of a character. The first is 1, so that a marker fits before it."""

    codes: Array  # int64
    cuts: Array  # int64: the places that a cut comes before
    sums: Array  # float64: the score of the best split up to a place
    lasts: Array  # int64: that split's last token << 32 | where it starts
    ends: Array  # int64: where the token that starts at a place ends


def room_to_split(longest_word: int) -> Room:
    codes, cuts, sums, lasts, ends = np.empty((5, longest_word + 2), np.int64)
    return Room(codes, cuts, sums.view(np.float64), lasts, ends)


@kernel
def split_word(word: Array, pieces: Pieces, mark: int, room: Room, ids: Array, written: Any) -> Any:
    """Write the tokens and cuts of a word of the stream to `ids[written:]`, and return where they end.

    A cut follows the last token that starts before it. `mark` is added to each token that continues a word.
    """
    size, start, cut = _read(word, pieces, room), np.int64(1), 0
    while start < size:
        stop, after, added = _next_added(room.codes, start, size, pieces)
        first = start
        if start < stop and pieces.prepends and room.codes[start] != pieces.marker:
            first -= 1
            room.codes[first] = pieces.marker
        _find_best(pieces, room, first, stop)
        at = first
        while at < after:
            while room.cuts[cut] <= max(at, start):
                ids[written] = pieces.line_end
                written, cut = written + 1, cut + 1
            if at == stop:
                ids[written] = added
                written += 1
                break
            leading, end = written, room.ends[at]
            token = room.lasts[end] >> 32
            if token != NONE:
                ids[written] = token + mark
                written += 1
            else:
                while end < stop and room.lasts[room.ends[end]] >> 32 == NONE:
                    end = room.ends[end]
                written = _write_unknown(room.codes[at:end], pieces, mark, ids, written)
            if at == first:
                ids[leading] -= mark
            at = end
        start = after
    while room.cuts[cut] <= size:
        ids[written] = pieces.line_end
        written, cut = written + 1, cut + 1
    return written


@inlined
def _read(word: Array, pieces: Pieces, room: Room) -> Any:
    """Fill `room.codes` and `room.cuts`, and return the place after the last character."""
    at, size, cuts = np.int64(0), 1, 0
    while at < len(word):
        byte = word[np.uint64(at)]
        if byte == CUT:
            room.cuts[cuts] = size
            at, cuts = at + 1, cuts + 1
        elif byte > CUT:
            room.codes[size] = pieces.marker
            at, size = at + 1, size + (byte != START)
        else:
            room.codes[np.uint64(size)], step = read_character(word, at)
            at, size = at + step, size + 1
    room.cuts[cuts] = size + 1
    return size


@inlined
def _next_added(codes: Array, start: Any, stop: Any, pieces: Pieces) -> tuple[Any, Any, Any]:
    """Return the start, the end and the id of the leftmost, longest added token, or NONE at `stop`."""
    for first in range(start if pieces.has_added else stop, stop):
        node, key, token, end = np.int64(ROOT), np.int64(0), NONE, first
        for at in range(first, stop):
            key = hashed(key, codes[at])
            node, value = child(pieces.added, node, key, codes[at])
            if not value:
                break
            if token_of(value) != NONE:
                token, end = token_of(value), at + 1
        if token != NONE:
            return first, end, token
    return stop, stop, NONE


@inlined
def _find_best(pieces: Pieces, room: Room, first: Any, stop: Any) -> None:
    """Fill `room.lasts` and `room.ends` for the best split of `room.codes[first:stop]`. An unknown character is NONE.

    Scores are added in the library's order, as rounding decides near ties. In a tie the longest last piece wins.
    """
    codes, sums, lasts, trie = room.codes, room.sums, room.lasts, pieces.trie
    for at in range(first, stop):
        sums[np.uint64(at + 1)] = -np.inf
    sums[first] = 0.0
    for start in range(first, stop):
        if start + 6 < stop:
            key = hashed(np.int64(0), codes[np.uint64(start + 5)])
            prefetch(trie, 2 * first_slot(trie, key))
            prefetch(trie, 2 * first_slot(trie, hashed(key, codes[np.uint64(start + 6)])))
        before, least, code = sums[np.uint64(start)], pieces.unknown_score, codes[np.uint64(start)]
        node, key, end = np.int64(ROOT), np.int64(0), start + 1
        while True:
            key = hashed(key, code)
            node, value = child(trie, node, key, code)
            token, place = token_of(value), np.uint64(end)
            total, best, last = max(pieces.scores[np.uint64(token + 1)], least) + before, sums[place], lasts[place]
            sums[place], lasts[place] = max(total, best), token << 32 | start if total > best else last
            code = codes[place]
            if (end == stop) | (not value & follower_bit(code)):
                break
            end, least = end + 1, -np.inf
    end = stop
    while end > first:
        start = lasts[np.uint64(end)] & _PLACE
        room.ends[np.uint64(start)], end = end, start


@inlined
def _write_unknown(codes: Array, pieces: Pieces, mark: Any, ids: Array, written: Any) -> Any:
    """Write a run of unknown characters as its bytes' tokens, or as one unknown token if any of those is lacking."""
    end = written
    for code in codes:
        more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        for left in range(more, -1, -1):
            bits = code >> 6 * left
            token = pieces.byte_tokens[bits | _LEAD_BITS[more] if left == more else bits & 0x3F | 0x80]
            if token == NONE:
                ids[written] = pieces.unknown + mark
                return written + 1
            ids[end] = token + mark
            end += 1
    return end
