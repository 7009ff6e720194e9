"""English words as the published rules count them: a punctuation mark is a word, and "don't" is two.

The rules' limits were set with spaCy's tokenizer, whose documented way this follows. Text is cut at white space. Then
marks come off each piece's ends, and the rest is cut at hyphens and the like, unless it is a web address.
"""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined, kernel
from maskmill_pipeline.cleaning.characters import (
    CLOSES,
    CURRENCY,
    DIGIT,
    ENDS_SENTENCE,
    FOLDED_SHIFT,
    HYPHEN,
    ICON,
    LETTER,
    LOWER,
    OPENS,
    PUNCTUATION,
    QUOTE,
    SPACE,
    UPPER,
    entry_at,
    entry_before,
)
from maskmill_pipeline.cleaning.minhash import BASE

JUDGED_BYTES = 2 << 20  # Words are counted in this much of a document. That is far more than `max_words` of them.
HAS_LETTER, IS_PLAIN, IS_FULL_STOP = 1, 2, 4  # A plain word is more than punctuation.
_DOT, _APOSTROPHE, _COMMA, _PLUS, _MINUS, _PERCENT, _SLASH, _COLON = b".',+-%/:"
_ELLIPSIS, _CURLY_APOSTROPHE = 0x2026, 0x2019


def hashes_of(words: str) -> Array:
    """Return the hashes that `split_words` gives these words of ASCII."""
    powers = [pow(int(BASE), power, 1 << 64) for power in range(16)]
    sums = (sum(map(int.__mul__, reversed(word.encode()), powers)) for word in words.split())
    return np.array([total % (1 << 64) for total in sums], np.uint64)


_ABBREVIATIONS = hashes_of("Mr Mrs Ms Dr Prof St Mt Jr Inc Ltd Co Corp Bros Gen Gov Rep Rev Sen vs Ph.D")
_CONTRACTIONS, _UNITS = hashes_of("s S d m ll re ve"), hashes_of("m km cm mm g kg mg K M G T KB MB GB TB kb mb gb")


class Words(NamedTuple):
    """Room for a text's words."""

    hashes: Array  # uint64
    lengths: Array  # int32, in characters
    kinds: Array  # uint8

    @staticmethod
    def room_for(longest_text: int) -> "Words":
        size = min(longest_text, JUDGED_BYTES)
        return Words(np.empty(size, np.uint64), np.empty(size, np.int32), np.empty(size, np.uint8))


@inlined
def judged_end(data: Array, start: Any, end: Any) -> Any:
    """Return where the whole characters in a range's first JUDGED_BYTES end."""
    at = min(end, start + JUDGED_BYTES)
    while at < end and data[at] & 0xC0 == 0x80:
        at -= 1
    return at


@kernel
def split_words(text: Array, table: Array, words: Words) -> Any:
    """Fill `words` from a text of at most JUDGED_BYTES, and return their number."""
    count, at = np.int64(0), np.int64(0)
    while at < len(text):
        start, value = at, np.uint64(0)
        while at < len(text) and np.uint8((text[np.uint64(at)] | 0x20) - 0x61) < 26:
            value = value * BASE + np.uint64(text[np.uint64(at)])
            at += 1
        if at == len(text) or text[at] == 0x20 or text[at] == 0x0A:  # Most words are only letters of ASCII.
            words.hashes[count], words.lengths[count], words.kinds[count] = value, at - start, HAS_LETTER | IS_PLAIN
            count += at > start
            at += 1
            continue
        size = 0
        while at < len(text):
            entry, size = entry_at(text, at, table)
            if entry & SPACE:
                break
            at += size
        count = _split_piece(text[start:at], table, words, count)
        at += size
    return count


@inlined
def _add_word(word: Array, table: Array, words: Words, count: Any) -> Any:
    value, length, any_kinds, all_kinds, at = np.uint64(0), 0, 0, -1, np.int64(0)
    while at < len(word):
        entry, size = entry_at(word, at, table)
        for byte in range(at, at + size):
            value = value * BASE + np.uint64(word[byte])
        length, any_kinds, all_kinds, at = length + 1, any_kinds | entry, all_kinds & entry, at + size
    if length:
        kinds = (HAS_LETTER if any_kinds & LETTER else 0) | (0 if all_kinds & PUNCTUATION else IS_PLAIN)
        kinds |= IS_FULL_STOP if length == 1 and any_kinds & ENDS_SENTENCE else 0
        words.hashes[count], words.lengths[count], words.kinds[count] = value, length, kinds
    return count + (length > 0)


@kernel
def _split_piece(piece: Array, table: Array, words: Words, count: Any) -> Any:
    """Add the words of a piece that has no white space, and return the new count."""
    size = _opening(piece, table)
    while size:
        count, piece = _add_word(piece[:size], table, words, count), piece[size:]
        size = _opening(piece, table)
    end, closings, size = len(piece), 0, _closing(piece, table)
    while size:
        end, closings = end - size, closings + 1
        size = _closing(piece[:end], table)

    core, start, at = piece[:end], np.int64(0), np.int64(0)
    while at < end:
        size, joint = entry_at(core, at, table)[1], _joint(core, at, table)
        if joint and start == 0 and _is_address(core):
            break
        if joint:
            count = _add_word(core[start:at], table, words, count)
            count, start, size = _add_word(core[at : at + joint], table, words, count), at + joint, joint
        at += size
    count = _add_word(core[start:], table, words, count)

    for number in range(closings - 1, -1, -1):  # They are found from the back, and stored in the text's order.
        size = _closing(piece, table)
        _add_word(piece[len(piece) - size :], table, words, count + number)
        piece = piece[: len(piece) - size]
    return count + closings


@inlined
def _run_of(text: Array, at: Any, step: int) -> int:
    """Return how often the byte here occurs in a row, going forward or back."""
    count = 1
    while 0 <= at + step * count < len(text) and text[at + step * count] == text[at]:
        count += 1
    return count


@inlined
def _is_among(word: Array, hashes: Array) -> bool:
    value, is_found = np.uint64(0), False
    for byte in word[:8]:
        value = value * BASE + np.uint64(byte)
    for listed in hashes:
        is_found |= listed == value
    return is_found


@inlined
def _opening(piece: Array, table: Array) -> int:
    """Return the size of the word that comes off the piece's start, or 0."""
    if not len(piece):
        return 0
    if piece[0] == _DOT:
        dots = _run_of(piece, np.int64(0), 1)
        return dots if dots > 1 else 0
    if piece[0] == _PLUS and len(piece) > 1 and 0x30 <= piece[1] <= 0x39:
        return 0
    entry, size = entry_at(piece, np.int64(0), table)
    return size if entry & OPENS else 0


@kernel
def _closing(piece: Array, table: Array) -> int:
    """Return the size of the word that comes off the piece's end, or 0."""
    end = len(piece)
    if not end:
        return 0
    entry, size = entry_before(piece, end, table)
    if entry & CLOSES:
        return size
    if size == end:
        return 0
    before, before_size = entry_before(piece, end - size, table)
    if piece[end - 1] == _DOT:
        if piece[end - 2] == _DOT:
            return _run_of(piece, end - 1, -1)
        is_initial = before & LETTER and (end == 2 or (end == 4 and piece[1] == _DOT))  # As in "a." and "e.g."
        if is_initial or (end < 6 and _is_among(piece[: end - 1], _ABBREVIATIONS)):
            return 0
        if before & (LOWER | DIGIT | CLOSES) or piece[end - 2] in (_PERCENT, _MINUS, _PLUS):
            return 1
        return int(
            before & UPPER
            and end > 1 + before_size
            and entry_before(piece, end - 1 - before_size, table)[0] & UPPER != 0
        )
    if entry & CURRENCY or piece[end - 1] in (_PERCENT, _PLUS):
        return size if before & DIGIT else 0
    return _closing_letters(piece, table)


@inlined
def _closing_letters(piece: Array, table: Array) -> int:
    """Return the size of a contraction or a unit at the piece's end, or 0."""
    at = len(piece)
    while at > max(0, len(piece) - 2) and np.uint8((piece[at - 1] | 0x20) - 0x61) < 26:
        at -= 1
    if at in (0, len(piece)):
        return 0
    entry, size = entry_before(piece, at, table)
    if entry & DIGIT:
        return len(piece) - at if _is_among(piece[at:], _UNITS) else 0
    if entry >> FOLDED_SHIFT not in (_APOSTROPHE, _CURLY_APOSTROPHE) or at == size:
        return 0
    if at == len(piece) - 1 and piece[at] == 0x74 and piece[at - size - 1] == 0x6E:  # n't
        return size + 2
    return len(piece) - at + size if _is_among(piece[at:], _CONTRACTIONS) else 0


@inlined
def _joint(core: Array, at: Any, table: Array) -> int:
    """Return the size of the mark here, if it parts two words and is a third. Else return 0."""
    entry, size = entry_at(core, at, table)
    if entry & (LETTER | DIGIT) or not at:
        return 0
    if entry & ICON or entry >> FOLDED_SHIFT == _ELLIPSIS:
        return size
    mark = core[at]
    if mark in (_DOT, _MINUS):
        size = _run_of(core[: at + 3] if mark == _MINUS else core, at, 1)
    if mark == _DOT and size > 1:
        return size
    if at + size == len(core):
        return 0
    left, right = entry_before(core, at, table)[0], entry_at(core, at + size, table)[0]
    if mark == _DOT:
        parts = left & (LOWER | QUOTE) and right & (UPPER | QUOTE)
    elif mark == _COMMA:
        parts = left & right & LETTER
    elif left & right & DIGIT:
        parts = mark in (_PLUS, _MINUS, 0x2A, 0x5E)  # + - * ^
    else:
        is_mark = entry & HYPHEN or mark in (_COLON, _SLASH, 0x3C, 0x3D, 0x3E)  # : / < = >
        parts = is_mark and left & (LETTER | DIGIT) and right & LETTER
    return size if parts else 0


@kernel
def _is_address(core: Array) -> bool:
    """Return whether it starts like a URL or an email address: a host with a dot and an ending in small letters."""
    ending, has_dot, at = 0, False, 0
    while at < len(core):
        byte = core[at]
        if byte == 0x40:  # The host follows an @.
            ending, has_dot = 0, False
        elif byte == _COLON and at + 2 < len(core) and core[at + 1] == core[at + 2] == _SLASH:
            ending, has_dot, at = 0, False, at + 2
        elif byte in (_SLASH, _COLON, 0x3F, 0x23):  # / : ? #
            break
        elif byte == _DOT:
            ending, has_dot = 0, True
        elif 0x61 <= byte <= 0x7A and ending >= 0:
            ending += 1
        elif np.uint8((byte | 0x20) - 0x61) < 26 or 0x30 <= byte <= 0x39 or byte in (_MINUS, 0x5F):
            ending = -1
        else:
            return False
        at += 1
    return has_dot and ending >= 2
