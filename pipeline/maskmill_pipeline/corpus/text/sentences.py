"""Where sentences end inside a line.

The rules are cautious. A missed end only makes a longer sentence, while a false one puts half a sentence at the
edge of a segment.
"""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import bytes_between, inlined, kernel, lowest_bit
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.utf8 import read_character

NO_CUTS = np.empty(0, np.int64)

_SPACED_STOPS, _UNSPACED_STOPS = ".!?؟۔।॥።", "。！？｡"
_CLOSERS = "\"')]»”’」』）】》"
_ABBREVIATIONS = (
    "al approx art bzw ca capt cf ch col corp dept dr eq etc fig figs gen ggf gov inc jr lt ltd mme mr mrs ms mt no "
    "nr pp prof ref rep rev sec sen sgt sr st syn usw vgl viz vol vs др им рис см стр ул"
)

# What a character is. _OPENS may start a sentence: all but lower-case letters, digits and most punctuation.
_OTHER, _OPENS, _CLOSER, _SPACED_STOP, _UNSPACED_STOP = range(5)
_KINDS = np.full(0x10000, _OPENS, np.uint8)
_KINDS[:0x590] = [_OPENS if chr(code).isupper() or chr(code) in "(«„¿¡" else _OTHER for code in range(0x590)]
for _kind, _characters in ((_CLOSER, _CLOSERS), (_SPACED_STOP, _SPACED_STOPS), (_UNSPACED_STOP, _UNSPACED_STOPS)):
    _KINDS[list(map(ord, _characters))] = _kind
_MAY_START_STOP = np.isin(np.arange(256), [stop.encode()[0] for stop in _SPACED_STOPS + _UNSPACED_STOPS])
_ABBREVIATION_KEYS = np.array([int.from_bytes(word.encode(), "big") for word in _ABBREVIATIONS.split()], np.uint64)


def find_cuts(text: Array, offsets: Array) -> Array:
    """Return the ascending offsets at which a sentence ends and the line goes on. Each piece is looked at alone."""
    cuts = np.empty(len(text) // 3 + 1, np.int64)
    return cuts[: _find_cuts(text, offsets, cuts)].copy()


def have_several_sentences(text: Array, offsets: Array, split_lines: bool) -> Array:
    """Return for each piece whether it has several lines, or with `split_lines` several sentences."""
    found = np.empty(len(offsets) - 1, np.bool_)
    _have_several(text, offsets, split_lines, found)
    return found


@inlined
def _character(text: Array, at: Any, stop: Any) -> tuple[Any, Any, Any]:
    """Return the kind, the code point and the end of the character at `at`. Past the piece's end is a line end."""
    if at >= stop:
        return _OTHER, LF, at
    code, size = read_character(text, at)
    return _KINDS[min(code, 0xFFFF)], code, at + size


@inlined
def _is_abbreviation(text: Array, start: Any, period: Any) -> bool:
    """Return whether the word before a period is listed, an initial, dotted ("U.S") or an ordinal ("3. Mai")."""
    key, letters, digits, at = np.uint64(0), 0, 0, period
    while at > start and period - at < 8 and text[at - 1] not in (0x20, LF, 0x28):
        at -= 1
        byte = text[at]
        if byte == 0x2E and letters == 1:
            return True
        key |= np.uint64(byte | 0x20 if 0x41 <= byte <= 0x5A else byte) << np.uint64(8 * (period - at - 1))
        letters += byte >= 0xC0 or (0x61 <= byte | 0x20 <= 0x7A and byte < 0x80)
        digits += 0x30 <= byte <= 0x39
    if (letters == 1 and period - at <= 2) or 0 < digits == period - at <= 2:
        return True
    listed = False
    for abbreviation in _ABBREVIATION_KEYS:
        listed |= key == abbreviation
    return listed


@kernel
def _cut_after(text: Array, start: Any, at: Any, stop: Any) -> tuple[bool, Any]:
    """Return whether a sentence ends with the character at `at`, and where its stops and closing marks end."""
    kind, code, end = _character(text, at, stop)
    if kind < _SPACED_STOP:
        return False, end
    closed = False
    following, next_code, after = _character(text, end, stop)
    while following >= _CLOSER:
        closed |= following == _CLOSER
        end = after
        following, next_code, after = _character(text, end, stop)
    if kind == _UNSPACED_STOP:  # Hiragana after a closing quote goes on with the sentence that quotes.
        return next_code != LF and not (closed and 0x3041 <= next_code <= 0x309F), end
    if next_code != 0x20:
        return False, end
    while next_code in (0x20, 0x22, 0x27):
        following, next_code, after = _character(text, after, stop)
    if end == at + 1 and at > start + 1 and text[at - 1] == 0x20 and text[at - 2] != 0x2E:
        return following == _OPENS or 0x61 <= next_code <= 0x7A, end  # Tokenized text, which may be lower-cased.
    return following == _OPENS and not (code == 0x2E and _is_abbreviation(text, start, at)), end


@inlined
def _next_cut(text: Array, start: Any, at: Any, stop: Any) -> Any:
    while at < stop:
        if at + 64 <= stop:  # Go straight to the next of these, which all stops start with.
            marks = bytes_between(text, at, 0x2E, 0x2E) | bytes_between(text, at, 0x21, 0x21)
            marks |= bytes_between(text, at, 0x3F, 0x3F) | bytes_between(text, at, 0xD8, 0xFF)
            at += lowest_bit(marks | 1 << 63)
        if _MAY_START_STOP[text[np.uint64(at)]]:
            is_cut, at = _cut_after(text, start, at, stop)
            if is_cut:
                return at
        else:
            at += 1
    return stop


@kernel
def _find_cuts(text: Array, offsets: Array, cuts: Array) -> int:
    """Fill `cuts` for `text` (uint8) with `offsets` [pieces + 1], and return how many there are."""
    count = 0
    for piece in range(len(offsets) - 1):
        start, stop = offsets[piece], offsets[piece + 1]
        at = _next_cut(text, start, start, stop)
        while at < stop:
            cuts[count] = at
            count += 1
            at = _next_cut(text, start, at, stop)
    return count


@kernel
def _have_several(text: Array, offsets: Array, split_lines: bool, found: Array) -> None:
    """Fill `found` (bool [pieces]) for `text` (uint8) with `offsets` [pieces + 1]."""
    for piece in range(len(found)):
        start, stop = offsets[piece], offsets[piece + 1]
        line_end = start
        while line_end < stop and text[line_end] != LF:
            line_end += 1
        found[piece] = line_end < stop - 1 or (split_lines and _next_cut(text, start, start, stop) < stop)
