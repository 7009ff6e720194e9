"""BERT's tokenizer as a kernel: find the words in the raw text, and normalise and split only those that are new."""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import copy, kernel
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.sentences import NO_CUTS
from maskmill_pipeline.corpus.text.utf8 import read_character
from maskmill_pipeline.tokenizing.unseen import UNSEEN, unseen_characters
from maskmill_pipeline.tokenizing.word_table import (
    MOST_TOKENS,
    SLOT_BITS,
    WordTable,
    empty_table,
    locate,
    recall,
    remember,
)
from maskmill_pipeline.tokenizing.wordpiece.characters import IN_WORD, IRREGULAR, LONGEST_FORM, SPACE, Characters
from maskmill_pipeline.tokenizing.wordpiece.matching import WordPieces, split_word, word_pieces_of
from maskmill_pipeline.tokenizing.wordpiece.words import BLOCK_BYTES, find_words


class _Model(NamedTuple):
    kinds: Array
    forms: Array
    pieces: WordPieces
    word: Array  # Room for one normalised word.
    line_end: int


class WordPieceEngine:
    @staticmethod
    def supports(tokenizer: Tokenizer) -> bool:
        return (
            tokenizer.has_bert_pipeline
            and tokenizer.backend.model.max_input_chars_per_word <= 10_000
            and all(token.special for token in tokenizer.backend.get_added_tokens_decoder().values())
            and word_pieces_of(tokenizer) is not None
        )

    def __init__(self, tokenizer: Tokenizer, slot_bits: int = SLOT_BITS) -> None:
        self._backend = tokenizer.backend
        self._characters = characters = Characters(tokenizer)
        pieces = word_pieces_of(tokenizer)
        assert pieces
        word = np.empty(4 * pieces.longest_word + 1 + LONGEST_FORM, np.uint8)
        self._model = _Model(characters.kinds, characters.forms, pieces, word, tokenizer.vocab_size)
        self._table = empty_table(slot_bits)

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        """Encode the text between cuts on its own. That changes no id, as BERT ends a word at each cut anyway."""
        if len(text) < BLOCK_BYTES:
            text = np.pad(text, (0, BLOCK_BYTES))
        places = np.searchsorted(offsets, cuts)
        bounds, is_cut = np.insert(offsets, places, cuts), np.insert(np.zeros(len(offsets), np.bool_), places, True)
        ids = np.empty(len(text) + len(cuts) + MOST_TOKENS + 1, np.int32)
        id_offsets = np.zeros(len(bounds), np.int64)
        part, has_learnt = 0, False
        while (part := _encode_parts(text, bounds, is_cut, part, self._model, self._table, ids, id_offsets)) >= 0:
            if not has_learnt:
                self._characters.learn(unseen_characters(text[bounds[part] : bounds[-1]], self._model.kinds))
                has_learnt = True
                continue
            slow = self._encode_with_library(text[bounds[part] : bounds[part + 1]])
            if len(slow) > bounds[part + 1] - bounds[part]:
                ids = np.concatenate([ids, slow])  # More tokens than bytes: keep room for the rest.
            end = id_offsets[part] + len(slow)
            ids[id_offsets[part] : end], ids[end] = slow, self._model.line_end
            part += 1
            id_offsets[part] = end + is_cut[part]
        return ids[: id_offsets[-1]], id_offsets[~is_cut]

    def _encode_with_library(self, text: Array) -> Array:
        """Encode a part slowly. A `LibraryEngine` would need a second copy of the vocabulary in each thread."""
        lines = self._backend.encode_batch_fast(text.tobytes().decode().split("\n"), add_special_tokens=False)
        return np.array([index for line in lines for index in (*line.ids, self._model.line_end)][:-1], np.int32)


@kernel
def _encode_parts(
    text: Array,
    offsets: Array,
    is_cut: Array,
    first: int,
    model: _Model,
    table: WordTable,
    ids: Array,
    id_offsets: Array,
) -> int:
    """Encode `text` (uint8) into `ids` from part `first` on. `offsets`, `is_cut` and `id_offsets` are [parts + 1].

    Return the first part that has an unseen or irregular character, or -1 at the end.
    """
    for part in range(first, len(offsets) - 1):
        at, stop, written = offsets[part], offsets[part + 1], id_offsets[part]
        while at < stop:
            words, at = find_words(text, at, stop, table.starts, table.ends)
            locate(table, text, words)
            for word in range(words):
                count = recall(table, text, word, ids, written)
                if count < 0:
                    count = _encode_new_word(text[table.starts[word] : table.ends[word]], model, ids, written)
                    if count < 0:
                        return part
                    remember(table, text, word, ids, written, count)
                written += count
        ids[written] = model.line_end
        id_offsets[part + 1] = written + is_cut[part + 1]
    return -1


@kernel
def _encode_new_word(raw: Array, model: _Model, ids: Array, at: Any) -> Any:
    """Write the tokens of a raw word (uint8), which may be several to BERT, to `ids[at:]`.

    Return how many they are, or -1 if it has an unseen or irregular character.
    """
    if raw[0] == LF:
        ids[at] = model.line_end
        return 1
    read, written, size, previous = 0, at, 0, SPACE
    while read < len(raw):
        code, step = read_character(raw, read)
        kind, form = model.kinds[np.uint64(code)], model.forms[np.uint64(code)]
        if kind in (UNSEEN, IRREGULAR):
            return -1
        if kind != IN_WORD or previous != IN_WORD:
            written += split_word(model.word[:size], model.pieces, ids, written)
            size = 0
        if size + LONGEST_FORM <= len(model.word):  # Or it is too long already, and unknown.
            copy(model.word, size, form, 1, LONGEST_FORM)
            size += form[0]
        read, previous = read + step, kind
    return written - at + split_word(model.word[:size], model.pieces, ids, written)
