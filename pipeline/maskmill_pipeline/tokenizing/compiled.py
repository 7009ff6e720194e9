"""BERT's tokenizer as a kernel: find each word in the raw text, and look it up in a bounded table of recent words."""

from typing import Any, NamedTuple

import numpy as np

from maskmill.arrays import Array
from maskmill.kernels import copy, inlined, kernel, load_uint64
from maskmill.tokenizer import Tokenizer
from maskmill_pipeline.corpus.lines import LF
from maskmill_pipeline.corpus.sentences import NO_CUTS
from maskmill_pipeline.corpus.utf8 import is_continuation, read_character
from maskmill_pipeline.tokenizing.characters import ALONE, IN_WORD, IRREGULAR, LONGEST_FORM, SPACE, Characters
from maskmill_pipeline.tokenizing.library import LibraryEncoder
from maskmill_pipeline.tokenizing.wordpiece import MOST_BYTES, Trie, build_trie, split_word

# An entry of the word table is one cache line: 32 bytes of the word, seven int32 tokens, then size << 8 | count.
# A word has one slot, and takes it from whichever was there.
_SLOT_BITS = 18
_KEY_BYTES, _MOST_TOKENS = 32, 7
_TOKENS_AT, _SIZES_AT = 8, 15
_KEY_MASKS = np.where(np.arange(_KEY_BYTES) < np.arange(_KEY_BYTES + 1)[:, None], 255, 0).astype(np.uint8).view("<u8")


class _Tables(NamedTuple):
    kinds: Array
    forms: Array
    plain: Array  # bool [256]: the ASCII bytes that continue a word
    keys: Array  # The word table as uint64 [slots, 8].
    values: Array  # The same memory as int32 [slots * 16].
    word: Array  # Room for one normalised word.
    line_end: int


class CompiledEncoder:
    @staticmethod
    def supports(tokenizer: Tokenizer) -> bool:
        return (
            tokenizer.has_bert_pipeline
            and tokenizer.backend.model.max_input_chars_per_word <= 10_000
            and all(token.special for token in tokenizer.backend.get_added_tokens_decoder().values())
            and tokenizer.backend.get_vocab_size(with_added_tokens=False) == len(tokenizer.vocabulary)
            and len("".join(tokenizer.tokens).encode()) < MOST_BYTES - 64
        )

    def __init__(self, tokenizer: Tokenizer, slot_bits: int = _SLOT_BITS) -> None:
        self._library = LibraryEncoder(tokenizer)
        self._characters = characters = Characters(tokenizer)
        self._trie = build_trie(tokenizer)
        memory = np.zeros((64 << slot_bits) + 64, np.uint8)
        entries = memory[-memory.ctypes.data % 64 :][: 64 << slot_bits]
        self._tables = _Tables(
            characters.kinds,
            characters.forms,
            plain=(characters.kinds[:256] == IN_WORD) & (np.arange(256) < 128),
            keys=entries.view(np.uint64).reshape(-1, 8),
            values=entries.view(np.int32),
            word=np.empty(4 * self._trie.longest_word + LONGEST_FORM, np.uint8),
            line_end=tokenizer.vocab_size,
        )

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        """A cut is next to a space or a punctuation mark, where BERT ends a word anyway."""
        places = np.searchsorted(offsets, cuts)
        bounds, is_cut = np.insert(offsets, places, cuts), np.insert(np.zeros(len(offsets), np.bool_), places, True)
        ids = np.empty(len(text) + len(cuts) + _MOST_TOKENS + 1, np.int32)
        id_offsets = np.zeros(len(bounds), np.int64)
        part = 0
        while (part := _encode_parts(text, bounds, is_cut, part, self._tables, self._trie, ids, id_offsets)) >= 0:
            present = set(text[bounds[part] : bounds[part + 1]].tobytes().decode())
            self._characters.learn(present)
            if any(self._characters.kinds[ord(character)] == IRREGULAR for character in present):
                slow, _ = self._library.encode(text, bounds[part : part + 2])
                if len(slow) > bounds[part + 1] - bounds[part]:
                    ids = np.concatenate([ids, slow])  # More tokens than bytes: keep room for the rest.
                end = id_offsets[part] + len(slow)
                ids[id_offsets[part] : end], ids[end] = slow, self._tables.line_end
                part += 1
                id_offsets[part] = end + is_cut[part]
        return ids[: id_offsets[-1]], id_offsets[~is_cut]


@kernel
def _encode_parts(
    text: Array, offsets: Array, is_cut: Array, first: int, tables: _Tables, trie: Trie, ids: Array, id_offsets: Array
) -> int:
    """Encode from part `first` on. Returns the part with an unseen or irregular character, or -1 at the end."""
    for part in range(first, len(offsets) - 1):
        at, stop, written = offsets[part], offsets[part + 1], id_offsets[part]
        while at < stop:
            code, size = read_character(text, at)
            kind = tables.kinds[np.uint64(code)]
            if kind == SPACE:
                ids[np.uint64(written)] = tables.line_end
                written += code == LF
                at += size
            elif kind in (IN_WORD, ALONE):
                end = at + size if kind == ALONE else _word_end(text, at + size, stop, tables)
                written += _encode_word(text, at, end, tables, trie, ids, written)
                at = end + (text[np.uint64(min(end, stop - 1))] == 0x20)  # Saves the usual space a turn.
            else:
                return part
        ids[written] = tables.line_end
        id_offsets[part + 1] = written + is_cut[part + 1]
    return -1


@inlined
def _word_end(text: Array, at: Any, stop: Any, tables: _Tables) -> Any:
    while True:
        while at < stop and tables.plain[text[np.uint64(at)]]:
            at += 1
        if at == stop or text[np.uint64(at)] < 0x80:
            return at
        code, size = read_character(text, at)
        if tables.kinds[np.uint64(code)] != IN_WORD:
            return at
        at += size


@inlined
def _encode_word(text: Array, start: Any, end: Any, tables: _Tables, trie: Trie, ids: Array, at: Any) -> Any:
    """Write the tokens of the raw word `text[start:end]` to `ids[at:]`, and return how many they are."""
    size = end - start
    if size > _KEY_BYTES or start + _KEY_BYTES > len(text):
        return _encode_new_word(text, start, end, tables, trie, ids, at)
    masks = _KEY_MASKS[np.uint64(size)]
    a, b = load_uint64(text, start) & masks[0], load_uint64(text, start + 8) & masks[1]
    c, d = load_uint64(text, start + 16) & masks[2], load_uint64(text, start + 24) & masks[3]
    mixed = (
        a * np.uint64(0x9E3779B97F4A7C15) + (b + d) * np.uint64(0xBF58476D1CE4E5B9) + c * np.uint64(0x94D049BB133111EB)
    )
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    slot = (mixed >> np.uint64(40)) & np.uint64(len(tables.keys) - 1)
    key, entry = tables.keys[slot], np.int64(slot) * 16
    sizes = tables.values[np.uint64(entry + _SIZES_AT)]
    if (key[0] == a) & (key[1] == b) & (key[2] == c) & (key[3] == d) & (sizes >> 8 == size):
        copy(ids, at, tables.values, entry + _TOKENS_AT, _MOST_TOKENS)
        return sizes & 0xFF
    count = _encode_new_word(text, start, end, tables, trie, ids, at)
    if count <= _MOST_TOKENS:
        key[0], key[1], key[2], key[3] = a, b, c, d
        copy(tables.values, entry + _TOKENS_AT, ids, at, _MOST_TOKENS)
        tables.values[entry + _SIZES_AT] = size << 8 | count
    return count


@inlined
def _encode_new_word(text: Array, start: Any, end: Any, tables: _Tables, trie: Trie, ids: Array, at: Any) -> int:
    size, characters = 0, 0
    while start < end:
        code, step = read_character(text, start)
        form = tables.forms[code]
        for i in range(1, 1 + form[0]):
            tables.word[size] = form[i]
            size += 1
            characters += not is_continuation(form[i])
        if characters > trie.longest_word:
            ids[at] = trie.unknown
            return 1
        start += step
    return split_word(tables.word[:size], trie, ids, at)
