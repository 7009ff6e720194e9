"""MinHash as in FineWeb: 112 minima over a document's runs of five words, which are compared in bands."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, lengths_of
from maskmill.numeric.draws import mix
from maskmill.numeric.kernels import inlined, kernel
from maskmill_pipeline.cleaning.characters import DIGIT, FOLDED_SHIFT, IN_WORD, SILENT, UNSPACED, entry_at, table_for

HASHES, SHINGLE_WORDS = 112, 5
NO_KEY = 0  # Each band's key for a document that is shorter than one run of words.
BASE = np.uint64(0x9E3779B97F4A7C15)  # Words and runs of words are hashed as polynomials in this.
_ONE, _NOT_PLAIN = np.uint64(1), np.uint64(0xFF)
# By byte: a letter of ASCII in lower case, 0 for what parts words, and _NOT_PLAIN for digits and the rest of Unicode.
_PLAIN = np.array([byte | 0x20 if chr(byte).isalpha() else 0 for byte in range(256)], np.uint8)
_PLAIN[0x30:0x3A] = _PLAIN[0x80:] = _NOT_PLAIN
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_NONE = np.uint32(0xFFFFFFFF)
_SHINGLES_AT_ONCE, _LANES = 2048, 16
# Hash function i is `factor[i] * x + term[i]` in 32 bits, of which a vector instruction does eight or sixteen.
_FACTORS, _TERMS, _PLACES = (
    np.array([int(draws.stream("minhash", name, number)) >> 32 | 1 for number in range(count)], np.uint32)
    for name, count in (("factor", HASHES), ("term", HASHES), ("place", SHINGLE_WORDS))
)


class MinHash:
    """Two documents are near-copies if their keys for one band are equal.

    With a Jaccard similarity of s, that has the chance `1 - (1 - s**rows)**bands`, which rises most steeply near
    `threshold`.
    """

    def __init__(self, threshold: float = 0.72) -> None:
        self.rows = min(range(2, HASHES // 2), key=lambda rows: abs((HASHES // rows) ** (-1 / rows) - threshold))
        self.bands = HASHES // self.rows

    def chance(self, similarity: Array) -> Array:
        return np.asarray(1 - (1 - similarity**self.rows) ** self.bands)

    def signatures(self, data: Array, offsets: Array) -> Array:
        """Return uint32 [documents, HASHES] for the documents of valid UTF-8 that `offsets` marks in `data`."""
        (data := data.view()).flags.writeable = False  # So that one compiled kernel serves all callers.
        signatures = np.full((len(offsets) - 1, HASHES), _NONE)
        words, shingles = room_for_words(offsets), np.empty(_SHINGLES_AT_ONCE, np.uint32)
        _sign(data, offsets, table_for(data[offsets[0] : offsets[-1]]), words, shingles, signatures)
        return signatures

    def band_keys(self, signatures: Array) -> Array:
        """Return uint64 [documents, bands], with NO_KEY for short documents. Different bands share no keys."""
        keys = np.full((len(signatures), self.bands), NO_KEY, np.uint64)
        _hash_bands(signatures, self.rows, keys)
        return keys


def room_for_words(offsets: Array) -> Array:
    """Return the array that `hash_words` needs for any of these documents. A word and its gap take two bytes."""
    return np.empty(lengths_of(offsets).max(initial=0) // 2 + 2, np.uint64)


@kernel
def hash_words(text: Array, table: Array, words: Array) -> int:
    """Fill `words` (uint64) with a hash of each word of `text`, and return their number.

    Case, accents and punctuation are ignored, and each number is 0. In a script without spaces each character is a
    word, and only those have odd hashes.
    """
    count, at, word, size = np.uint64(0), np.uint64(0), np.uint64(0), np.uint64(len(text))
    while at < size:
        folded = np.uint64(_PLAIN[text[at]])
        if folded != _NOT_PLAIN:
            at += _ONE
        else:
            entry, end = _next_character(text, np.int64(at), table)
            at, folded = np.uint64(end), np.uint64(entry >> FOLDED_SHIFT if entry & IN_WORD else 0)
            if entry & SILENT:
                continue
            if entry & UNSPACED:
                words[count] = word << _ONE
                count += np.uint64(word > 0)
                words[count] = folded * BASE | _ONE
                count, word = count + _ONE, np.uint64(0)
                continue
        # Without a branch, as a processor cannot foresee where a word ends.
        goes_on = np.uint64(-np.int64(folded > 0))
        words[count] = word << _ONE
        count += np.uint64(word & ~goes_on > 0)
        word = (word * BASE + folded) & goes_on
    words[count] = word << _ONE
    return int(np.int64(count + np.uint64(word > 0)))


@inlined
def _next_character(text: Array, at: Any, table: Array) -> tuple[Any, Any]:
    """Return the entry of the character here, and its end. A number, such as 1,250.5, is one character."""
    entry, size = entry_at(text, at, table)
    at += size
    while entry & DIGIT and at < len(text):
        following, size = entry_at(text, at, table)
        is_decimal_mark = text[at] in (0x2C, 0x2E) and at + 1 < len(text) and 0x30 <= text[at + 1] <= 0x39
        if not (following & DIGIT or is_decimal_mark):
            break
        at += size
    return entry, at


@kernel
def _sign(data: Array, offsets: Array, table: Array, words: Array, shingles: Array, signatures: Array) -> None:
    """Lower `signatures` [documents, HASHES] to each document's minima. `words` and `shingles` are room to work in."""
    for document in range(len(signatures)):
        count = hash_words(data[offsets[document] : offsets[document + 1]], table, words)
        for at in range(count):
            words[at] = mix(words[at])
        for first in range(0, count - SHINGLE_WORDS + 1, len(shingles)):
            filled = min(len(shingles), count - SHINGLE_WORDS + 1 - first)
            _hash_runs(words[first:], shingles[:filled])
            _lower(signatures[document], shingles[:filled])


@kernel
def _hash_runs(words: Array, shingles: Array) -> None:
    """Fill `shingles` (uint32) with the hash of the run that starts at each of the first `words` (uint64)."""
    for at in range(len(shingles)):
        run = np.uint32(0)
        for place in range(SHINGLE_WORDS):
            run = np.uint32(run + np.uint32(words[at + place]) * _PLACES[place])
        shingles[at] = run ^ run >> np.uint32(15)


@_intrinsic
def _lower(typing_context: Any, signature: Any, shingles: Any) -> Any:
    """Lower `signature` [HASHES] by each of the `shingles`. Both are contiguous uint32.

    The minima stay in vector registers. Numba's own loops would use only half of the widest ones.
    """

    def generate(context: Any, builder: Any, types: Any, arguments: Any) -> Any:
        minima, values = (context.make_array(types.args[at])(context, builder, arguments[at]) for at in (0, 1))
        vector = ir.VectorType(ir.IntType(32), _LANES)
        first = builder.bitcast(minima.data, vector.as_pointer())
        stored = [cgutils.gep(builder, first, number) for number in range(HASHES // _LANES)]
        held = [cgutils.alloca_once_value(builder, builder.load(address, align=4)) for address in stored]
        factors, terms = (map(vector, each.reshape(-1, _LANES).tolist()) for each in (_FACTORS, _TERMS))
        with cgutils.for_range(builder, values.nitems) as loop:
            shingle = builder.load(builder.gep(values.data, [loop.index]))
            alone = builder.insert_element(vector(None), shingle, cgutils.int32_t(0))
            everywhere = builder.shuffle_vector(alone, alone, vector(None))
            for least, factor, term in zip(held, factors, terms, strict=True):
                hashes, before = builder.add(builder.mul(everywhere, factor), term), builder.load(least)
                builder.store(builder.select(builder.icmp_unsigned("<", hashes, before), hashes, before), least)
        for least, address in zip(held, stored, strict=True):
            builder.store(builder.load(least), address, align=4)
        return context.get_dummy_value()

    return numba.void(signature, shingles), generate


@kernel
def _hash_bands(signatures: Array, rows: int, keys: Array) -> None:
    for document in range(len(keys)):
        if signatures[document, 0] == _NONE and signatures[document, 1] == _NONE:
            continue
        for band in range(keys.shape[1]):
            key: Any = mix(np.uint64(band + 1))
            for number in range(band * rows, (band + 1) * rows):
                key = mix(key + np.uint64(signatures[document, number]))
            keys[document, band] = key
