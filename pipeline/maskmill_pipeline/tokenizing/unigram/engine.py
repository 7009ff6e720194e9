"""Unigram as kernels: normalise the text, find the words in that, and split only those that are new.

A line that the tables cannot normalise exactly is irregular, and goes through the library. Such lines are very few.
"""

from typing import Any

import numpy as np
import tokenizers

from maskmill.numeric.arrays import Array, lengths_of, offsets_of, select_rows
from maskmill.numeric.kernels import bytes_between, inlined, kernel, lowest_bit
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.sentences import NO_CUTS
from maskmill_pipeline.tokenizing.library import LibraryEngine
from maskmill_pipeline.tokenizing.unigram.forms import MARKER, START, Forms
from maskmill_pipeline.tokenizing.unigram.normalising import Normalised, normalise
from maskmill_pipeline.tokenizing.unigram.pieces import Pieces, pieces_of
from maskmill_pipeline.tokenizing.unigram.splitting import Room, room_to_split, split_word
from maskmill_pipeline.tokenizing.unigram.steps import Steps
from maskmill_pipeline.tokenizing.unseen import unseen_characters
from maskmill_pipeline.tokenizing.word_table import (
    BATCH_WORDS,
    MOST_TOKENS,
    SLOT_BITS,
    WordTable,
    empty_table,
    locate,
    recall,
    remember,
)

_BLOCK_BYTES = 64


class UnigramEngine:
    @staticmethod
    def supports(tokenizer: Tokenizer) -> bool:
        return isinstance(tokenizer.backend.model, tokenizers.models.Unigram) and pieces_of(tokenizer) is not None

    def __init__(
        self, tokenizer: Tokenizer, mark_words: bool = False, whole_pieces: bool = False, slot_bits: int = SLOT_BITS
    ) -> None:
        steps, pieces = Steps.of(tokenizer.backend), pieces_of(tokenizer)
        assert steps
        assert pieces
        self._library = LibraryEngine(tokenizer, mark_words, whole_pieces)
        self._pieces, self._forms, self._table = pieces, Forms(steps, whole_pieces), empty_table(slot_bits)
        self._mark, self._whole_pieces = tokenizer.vocab_size + 1 if mark_words else 0, whole_pieces

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        bounds, normalised = self._normalise(text, offsets, cuts)
        tokens_a_byte = 1 + self._pieces.has_added  # An added token may be followed by a marker that has no byte.
        ids = np.empty(tokens_a_byte * normalised.offsets[-1] + MOST_TOKENS, np.int32)
        id_offsets, room = (
            np.zeros(len(bounds), np.int64),
            room_to_split(lengths_of(normalised.offsets).max(initial=0)),
        )
        _encode_parts(
            normalised.stream, normalised.offsets, self._pieces, self._mark, self._table, room, ids, id_offsets
        )
        ids = ids[: id_offsets[-1]]
        if len(irregular := np.flatnonzero(normalised.is_irregular)):
            slow, counts = self._encode_with_library(text, bounds, cuts, irregular)
            ids = np.insert(ids, np.repeat(id_offsets[:-1], counts), slow)
            id_offsets += offsets_of(counts)
        return ids, id_offsets if bounds is offsets else id_offsets[np.searchsorted(bounds, offsets)]

    def _normalise(self, text: Array, offsets: Array, cuts: Array) -> tuple[Array, Normalised]:
        """Return the bounds of parts, and their normal form. A part is a piece, or a line of one that is irregular."""
        forms = self._forms
        forms.make_room()
        forms.learn_characters(unseen_characters(text[offsets[0] : offsets[-1]], forms.kinds))
        normalised = normalise(text, offsets, cuts, forms.tables)
        while forms.learn_units(normalised.missing_units(text)):
            normalised = normalise(text, offsets, cuts, forms.tables)
        if self._whole_pieces or not normalised.is_irregular.any():
            return offsets, normalised
        line_ends = np.flatnonzero(text[offsets[0] : offsets[-1]] == LF) + offsets[0] + 1
        bounds = np.union1d(offsets, line_ends[normalised.is_irregular[np.searchsorted(offsets, line_ends) - 1]])
        return bounds, normalise(text, bounds, cuts, forms.tables)

    def _encode_with_library(self, text: Array, bounds: Array, cuts: Array, parts: Array) -> tuple[Array, Array]:
        """Return the ids of these parts, and for each of all parts how many of those it has."""
        places, offsets = select_rows(bounds, parts)
        own_cuts = np.searchsorted(places, cuts[np.isin(np.searchsorted(bounds, cuts, side="right") - 1, parts)])
        ids, id_offsets = self._library.encode(text[places], offsets, own_cuts)
        counts = np.zeros(len(bounds) - 1, np.int64)
        counts[parts] = lengths_of(id_offsets)
        return ids, counts


@kernel
def _encode_parts(
    stream: Array,
    offsets: Array,
    pieces: Pieces,
    mark: int,
    table: WordTable,
    room: Room,
    ids: Array,
    id_offsets: Array,
) -> None:
    """Encode `stream` (uint8) into `ids`. `offsets` and `id_offsets` are [parts + 1]."""
    for part in range(len(offsets) - 1):
        at, stop, written = offsets[part], offsets[part + 1], id_offsets[part]
        while at < stop:
            words = _find_words(stream, at, stop, table.starts, table.ends)
            locate(table, stream, words)
            for word in range(words):
                count = recall(table, stream, word, ids, written)
                if count < 0:
                    new = stream[table.starts[word] : table.ends[word]]
                    count = split_word(new, pieces, mark, room, ids, written) - written
                    remember(table, stream, word, ids, written, count)
                written += count
            at = table.ends[words - 1]
        id_offsets[part + 1] = written


@inlined
def _find_words(stream: Array, at: Any, stop: Any, starts: Array, ends: Array) -> Any:
    """List the first words of `stream[at:stop]`, and return how many they are. Each ends where the next starts."""
    count, starts[0] = 0, at
    for block in range(at + 1, stop, _BLOCK_BYTES):
        if count + _BLOCK_BYTES >= BATCH_WORDS:
            return count
        inside = np.int64(~np.uint64(0) >> np.uint64(max(0, block + _BLOCK_BYTES - stop)))
        bits = bytes_between(stream, block, MARKER, START) & inside
        while bits:
            ends[np.uint64(count)] = starts[np.uint64(count + 1)] = block + lowest_bit(bits)
            bits, count = bits & (bits - 1), count + 1
    ends[count] = stop
    return count + 1
