"""What the kernels know of each character: its kinds, and the character that it counts as when texts are compared.

Describing all of Unicode would take a second, so a character is described when a text first uses it.
"""

import string
import unicodedata
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import bytes_between, inlined, kernel
from maskmill_pipeline.corpus.text.utf8 import read_character

SPACE, LETTER, LOWER, UPPER, DIGIT, PUNCTUATION = (1 << bit for bit in range(6))
IN_WORD = 1 << 6  # Letters, numbers, and vowel signs that take room.
SILENT = 1 << 7  # Accents and invisible characters, which comparing passes over.
UNSPACED = 1 << 8  # Of a script that puts no spaces between words.
OPENS, CLOSES = 1 << 9, 1 << 10  # It is a word of its own at the start of another, or at the end.
QUOTE, HYPHEN, ICON, CURRENCY, ENDS_SENTENCE = (1 << bit for bit in range(11, 16))
FOLDED_SHIFT = 32  # An entry of the table has the folded character above its kinds.

_QUOTES = "'\"`´‘’‚“”„«»「」『』（）〔〕【】《》〈〉"
_EDGES = ",:;!?¿¡()[]{}<>_#*&…—–·。？！，、；：～।،؛؟" + _QUOTES
_LISTED = {
    OPENS: _EDGES + "§%=+",
    CLOSES: _EDGES,
    QUOTE: _QUOTES,
    HYPHEN: "-–—~",
    ENDS_SENTENCE: ".!?‼‽⁇⁈⁉。．！？｡؟۔।॥",
    PUNCTUATION: string.punctuation,
}
_BY_CATEGORY = {"Nd": DIGIT, "Mc": IN_WORD, "So": ICON | OPENS | CLOSES, "Sc": CURRENCY | OPENS}
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_table = np.zeros(0x110000, np.int64)


def table_for(data: Array) -> Array:
    """Return the int64 table by code point, with an entry for each character of this valid UTF-8."""
    is_new = np.zeros(len(_table), np.bool_)
    if _mark_new(data, _table, is_new):
        codes = np.flatnonzero(is_new)
        _table[codes] = [_entry(chr(code)) for code in codes.tolist()]  # At worst two threads write the same values.
    return _table


def _entry(character: str) -> int:
    category = unicodedata.category(character)
    tests = {
        SPACE: character.isspace(),
        LETTER: character.isalpha(),
        LOWER: character.isalpha() and not character.isupper(),
        UPPER: character.isalpha() and not character.islower(),
        PUNCTUATION: category[0] == "P",
        IN_WORD: character.isalnum(),
        SILENT: category in ("Mn", "Me", "Cf"),
        UNSPACED: character.isalpha() and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS),
    }
    kinds = _BY_CATEGORY.get(category, 0) | sum(kind for kind, holds in tests.items() if holds)
    kinds |= sum(kind for kind, listed in _LISTED.items() if character in listed)
    return ord(_folded(character)) << FOLDED_SHIFT | kinds


def _folded(character: str) -> str:
    """Return the character in lower case and without its accents. A digit becomes 0."""
    if character.isdecimal():
        return "0"
    parts = unicodedata.normalize("NFD", character.upper().lower())  # By way of upper case, final sigma is sigma.
    bare = [part for part in parts if unicodedata.category(part) != "Mn"]
    return bare[0] if len(bare) == 1 else character.lower()[0]


_table[:0x80] = [_entry(chr(code)) for code in range(0x80)]


@kernel
def _mark_new(data: Array, table: Array, is_new: Array) -> bool:
    """Set `is_new` for each character beyond ASCII that has no entry, and return whether there is one."""
    at, has_new = np.int64(0), False
    while at < len(data):
        if at + 64 <= len(data) and not bytes_between(data, at, 0xC0, 0xFF):
            at += 64
        elif data[at] < 0xC0:
            at += 1
        else:
            code, size = read_character(data, at)
            if not table[code]:
                is_new[code] = has_new = True
            at += size
    return has_new


@inlined
def entry_at(text: Array, at: Any, table: Array) -> tuple[Any, int]:
    """Return the table's entry for the character that starts here, and its size in bytes."""
    code, size = read_character(text, at)
    return table[np.uint64(code)], size


@inlined
def entry_before(text: Array, at: Any, table: Array) -> tuple[Any, int]:
    """Return the table's entry for the character that ends here, and its size in bytes."""
    at -= 1
    while text[at] & 0xC0 == 0x80:
        at -= 1
    return entry_at(text, at, table)


@kernel
def count_characters(text: Array) -> int:
    count = 0
    for at in range(len(text)):
        count += text[at] & 0xC0 != 0x80
    return count


@kernel
def stripped(text: Array, start: Any, end: Any, table: Array) -> tuple[Any, Any]:
    """Return a range without the white space at its ends."""
    while start < end:
        entry, size = entry_at(text, start, table)
        if not entry & SPACE:
            break
        start += size
    while start < end:
        entry, size = entry_before(text, end, table)
        if not entry & SPACE:
            break
        end -= size
    return start, end
