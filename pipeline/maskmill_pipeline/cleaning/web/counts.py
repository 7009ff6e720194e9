"""What the rules count in a document: its lines and paragraphs, its words, and the runs of words that it repeats."""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.draws import mix
from maskmill.numeric.kernels import inlined, kernel
from maskmill_pipeline.cleaning.characters import ENDS_SENTENCE, count_characters, entry_before, stripped, table_for
from maskmill_pipeline.cleaning.hash_sets import add, clear_for, find, room_for_set
from maskmill_pipeline.cleaning.minhash import BASE
from maskmill_pipeline.cleaning.texts import Texts, line_end
from maskmill_pipeline.cleaning.web.words import HAS_LETTER, IS_PLAIN, Words, hashes_of, judged_end, split_words
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.pieces import hash_bytes

LONGEST_TOP_RUN, LONGEST_RUN = 4, 10
# "Text" is a number of characters. A line is filled if it is more than white space, and a paragraph is a run of such.
_OF_LINES = "text lines filled bulleted trailing_off ended short duplicate duplicate_text"
_OF_PARAGRAPHS = "paragraphs duplicate_paragraphs duplicate_paragraph_text"
LINE_COUNTS = np.dtype([(name, "<i8") for name in f"{_OF_LINES} {_OF_PARAGRAPHS}".split()])
_OF_WORDS = "words plain plain_text with_letters stop_words english hashes ellipses wide_bytes"
# `run_text` is by a run's words: the text of the commonest run up to LONGEST_TOP_RUN, and above it of all repeats.
WORD_COUNTS = np.dtype([*((name, "<i8") for name in _OF_WORDS.split()), ("run_text", "<i8", (LONGEST_RUN + 1,))])

_GOPHER_STOP_WORDS = 8
# Gopher's stop words, and then more that are common in English and rare in other languages.
_ENGLISH = hashes_of("the be to of and that have with The this This which from you are is it not or by when can")


class _Room(NamedTuple):
    slots: Array
    first_seen: Array  # int32, by slot: where a run first occurs
    occurrences: Array  # int32, by word: how often the run occurs that is first seen there
    starts: Array  # int32: the words at which a run starts that occurs again
    firsts: Array  # int32, by place in `starts`: where that run is first seen


def count_lines(texts: Texts, short_line: int) -> Array:
    """Return each document's LINE_COUNTS."""
    counts, room = np.zeros(len(texts), LINE_COUNTS), room_for_set(len(Words.room_for(_longest(texts)).kinds) + 2)
    _count_lines(texts.data, texts.offsets, table_for(texts.own_data), short_line, room, counts)
    return counts


def count_words(texts: Texts) -> Array:
    """Return each document's WORD_COUNTS."""
    counts, words = np.zeros(len(texts), WORD_COUNTS), Words.room_for(_longest(texts))
    slots = room_for_set(len(words.kinds))
    room = _Room(slots, np.empty(len(slots), np.int32), *(np.empty(len(words.kinds), np.int32) for _ in range(3)))
    _count_words(texts.data, texts.offsets, table_for(texts.own_data), words, room, counts)
    return counts


def _longest(texts: Texts) -> int:
    return int(texts.sizes.max(initial=0)) + 1


@inlined
def _count_byte(text: Array, byte: int) -> int:
    count = 0
    for at in range(len(text)):
        count += text[at] == byte
    return count


@inlined
def is_ellipsis(text: Array, at: Any) -> bool:
    """Return whether the three bytes from here on are "..." or "…"."""
    return bool(0 <= at <= len(text) - 3 and (text[at], text[at + 1], text[at + 2]) in ((46, 46, 46), (226, 128, 166)))


@kernel
def _count_lines(data: Array, offsets: Array, table: Array, short_line: int, room: Array, counts: Array) -> None:
    for document in range(len(counts)):
        text = data[offsets[document] : judged_end(data, offsets[document], offsets[document + 1])]
        own = counts[document]
        own["text"], own["lines"] = count_characters(text), _count_byte(text, LF) + 1
        seen = room[: clear_for(room, min(2 * own["lines"], len(text) + 1))]
        start, paragraph, paragraph_text = np.int64(0), np.uint64(0), 0
        while start <= len(text):
            end = line_end(text, start)
            left, right = stripped(text, start, end, table)
            if left < right:
                length, key = count_characters(text[start:end]), hash_bytes(text, start, end, np.uint64(0))
                is_bullet = right - left > 2 and (text[left], text[left + 1], text[left + 2]) == (226, 128, 162)
                own["filled"] += 1
                own["bulleted"] += is_bullet or text[left] == 0x2D
                own["trailing_off"] += is_ellipsis(text, right - 3)
                own["ended"] += entry_before(text, right, table)[0] & ENDS_SENTENCE != 0
                own["short"] += length <= short_line
                if not add(seen, key):
                    own["duplicate"] += 1
                    own["duplicate_text"] += length
                paragraph, paragraph_text = mix(paragraph + key), paragraph_text + length + 1
            if paragraph_text and (left == right or end == len(text)):
                own["paragraphs"] += 1
                if not add(seen, paragraph):
                    own["duplicate_paragraphs"] += 1
                    own["duplicate_paragraph_text"] += paragraph_text - 1
                paragraph, paragraph_text = np.uint64(0), 0
            start = end + 1


@kernel
def _count_words(data: Array, offsets: Array, table: Array, words: Words, room: _Room, counts: Array) -> None:
    for document in range(len(counts)):
        text = data[offsets[document] : judged_end(data, offsets[document], offsets[document + 1])]
        own = counts[document]
        own["words"] = count = split_words(text, table, words)
        own["hashes"], own["wide_bytes"] = _count_byte(text, 0x23), len(text) - count_characters(text)
        own["ellipses"] = _count_ellipses(text)
        plain, plain_text, with_letters = 0, 0, 0
        for at in range(count):
            is_plain = words.kinds[at] & IS_PLAIN != 0
            plain, plain_text = plain + is_plain, plain_text + is_plain * words.lengths[at]
            with_letters += words.kinds[at] & HAS_LETTER != 0
        own["plain"], own["plain_text"], own["with_letters"] = plain, plain_text, with_letters
        for number in range(len(_ENGLISH)):
            listed, found = _ENGLISH[number], 0
            for at in range(count):
                found += words.hashes[at] == listed
            own["english"] += found
            own["stop_words"] += found > 0 and number < _GOPHER_STOP_WORDS
        _count_runs(words.hashes[:count], words.lengths, room, own["run_text"])


@inlined
def _count_ellipses(text: Array) -> int:
    count, at = 0, np.int64(0)
    while at < len(text):
        byte = text[np.uint64(at)]
        if (byte == 46 or byte == 226) and is_ellipsis(text, at):
            count, at = count + 1, at + 2
        at += 1
    return count


@inlined
def _run_hash(hashes: Array, start: Any, size: int) -> Any:
    value = np.uint64(0)
    for at in range(start, start + size):
        value = value * BASE + hashes[np.uint64(at)]
    return value


@kernel
def _count_runs(hashes: Array, lengths: Array, room: _Room, run_text: Array) -> None:
    """Fill `run_text` [LONGEST_RUN + 1] from a document's words. Overwrites `hashes`.

    A run can occur twice only if the shorter run at its start does, so each size looks only at those starts.
    """
    count = len(hashes)
    for at in range(count):
        hashes[at], room.starts[at] = mix(hashes[at]), at
    for size in range(2, LONGEST_RUN + 1):
        while count and room.starts[count - 1] + size > len(hashes):
            count -= 1
        if size <= LONGEST_TOP_RUN:
            count, top, most = _keep_repeated(hashes, size, count, room)
            run_text[size] = (size - 1) * most
            for at in range(top, top + size * (most > 0)):
                run_text[size] += lengths[at] * most
            continue
        seen, after_repeat = room.slots[: clear_for(room.slots, count)], 0
        for start in room.starts[:count]:
            if start >= after_repeat and not add(seen, _run_hash(hashes, start, size)):
                after_repeat = start + size
                for at in range(start, after_repeat):
                    run_text[size] += lengths[at]


@inlined
def _keep_repeated(hashes: Array, size: int, count: int, room: _Room) -> tuple[int, int, int]:
    """Keep those of the first `count` starts whose run occurs twice. Return how many, and the commonest run.

    That is given as its first start and its count, which is 0 if no run occurs twice.
    """
    members = 2 * count if 4 * count < len(room.slots) else count  # A set with more room has fewer clashes.
    slots = room.slots[: clear_for(room.slots, members)]
    for number in range(count):
        start = room.starts[number]
        key = _run_hash(hashes, start, size)
        slot = find(slots, key)
        room.firsts[number] = room.first_seen[slot] = first = room.first_seen[slot] if slots[slot] else start
        slots[slot], room.occurrences[start] = key | np.uint64(1), 0
        room.occurrences[first] += 1
    kept, top, most = 0, 0, 1
    for number in range(count):
        occurrences = room.occurrences[room.firsts[number]]
        if occurrences > most:
            top, most = room.firsts[number], occurrences
        room.starts[kept] = room.starts[number]
        kept += occurrences > 1
    return kept, top, most if most > 1 else 0
