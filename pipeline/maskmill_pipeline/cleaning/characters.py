"""What the kernels know of each character: its kinds, and the character that it counts as when texts are compared.

Describing all of Unicode would take a second, so a page of 256 characters is described when a text first uses it.
"""

import string
import unicodedata
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined, kernel, load_uint64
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
_PAGES = 0x1100
_table, _is_described = np.zeros(_PAGES << 8, np.int64), np.zeros(_PAGES, np.bool_)


def table_for(data: Array) -> Array:
    """Return the int64 table by code point, with an entry for each character of this valid UTF-8."""
    is_used = np.zeros(_PAGES, np.bool_)
    _mark_pages(data, is_used)
    for page in np.flatnonzero(is_used & ~_is_described).tolist():
        _table[page << 8 : (page + 1) << 8] = [_entry(chr(page << 8 | low)) for low in range(256)]
        _is_described[page] = True  # Last, as other threads read the table. At worst two write the same values.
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


@kernel
def _mark_pages(data: Array, is_used: Array) -> None:
    is_used[0] = True
    at = 0
    while at < len(data):
        if at + 8 <= len(data) and not load_uint64(data, at) & np.uint64(0x8080808080808080):
            at += 8
        else:
            code, size = read_character(data, at)
            is_used[code >> 8] = True
            at += size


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
