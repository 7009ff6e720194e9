"""Byte-level BPE as a kernel: find the added tokens and the words between them, and merge only the new words."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import inlined, kernel
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.sentences import NO_CUTS
from maskmill_pipeline.tokenizing.added import need_one_search
from maskmill_pipeline.tokenizing.byte_level.merges import BYTE_SPELLINGS, Merges, merge_word, merges_of, room_to_merge
from maskmill_pipeline.tokenizing.byte_level.nfc import changed_by_nfc
from maskmill_pipeline.tokenizing.byte_level.words import CharacterKinds, word_end
from maskmill_pipeline.tokenizing.library import LibraryEngine
from maskmill_pipeline.tokenizing.trie import MOST_BYTES, NONE, ROOT, build_trie, longest_match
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

_UTF8_BYTES = [*range(0xC0), *range(0xC2, 0xF5)]


class _Model(NamedTuple):
    kinds: Array
    merges: Merges
    added: Array  # A trie of the added tokens that text can hold.
    starts_added: Array  # bool [256]: their first bytes
    line_end: int
    mark: int  # What is added to a token that continues a word.
    whole_pieces: bool


class ByteLevelEngine:
    @staticmethod
    def supports(tokenizer: Tokenizer) -> bool:
        definition = tokenizer.definition
        model, splitter = definition["model"], definition["pre_tokenizer"] or {}
        return (
            (model["type"], splitter.get("type")) == ("BPE", "ByteLevel")
            and definition["normalizer"] in (None, {"type": "NFC"})
            and (splitter["use_regex"], splitter["add_prefix_space"]) == (True, False)
            and not (model["continuing_subword_prefix"] or model["end_of_word_suffix"] or model["ignore_merges"])
            and all(BYTE_SPELLINGS[byte] in model["vocab"] for byte in _UTF8_BYTES)
            and model["vocab"].items() <= tokenizer.vocabulary.items()
            and len(set(tokenizer.vocabulary.values())) == len(tokenizer.vocabulary)
            and _are_plain(definition["added_tokens"])
        )

    def __init__(
        self, tokenizer: Tokenizer, mark_words: bool = False, whole_pieces: bool = False, slot_bits: int = SLOT_BITS
    ) -> None:
        self._library = LibraryEngine(tokenizer, mark_words, whole_pieces)
        self._has_nfc = tokenizer.definition["normalizer"] is not None
        self._characters = CharacterKinds()
        self._table = empty_table(slot_bits)
        added = {one["id"]: one["content"] for one in tokenizer.definition["added_tokens"] if not one["special"]}
        self._model = _Model(
            self._characters.kinds,
            merges_of(tokenizer.definition["model"]),
            added=build_trie([added.get(index, "") for index in range(max(added, default=0) + 1)]),
            starts_added=np.isin(np.arange(256), [ord(content[0]) for content in added.values()]),
            line_end=tokenizer.vocab_size,
            mark=tokenizer.vocab_size + 1 if mark_words else 0,
            whole_pieces=whole_pieces,
        )
        # The bytes of text that an id stands for, with or without a mark.
        self._sizes = np.tile(np.array([*map(len, tokenizer.tokens), 1], np.int32), 2)

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        """Encode by the kernel, but by the library where NFC changes a piece. No cut may follow white space."""
        self._characters.learn(unseen_characters(text[offsets[0] : offsets[-1]], self._model.kinds))
        if not self._has_nfc or not (changed := changed_by_nfc(text, offsets)).any():
            return self._encode_as_it_is(text, offsets, cuts)
        encoded, lengths = [], []
        for first, last in itertools.pairwise([0, *np.flatnonzero(np.diff(changed)) + 1, len(changed)]):
            encode = self._library.encode if changed[first] else self._encode_as_it_is
            inside = cuts[np.searchsorted(cuts, offsets[first]) : np.searchsorted(cuts, offsets[last])]
            ids, id_offsets = encode(text, offsets[first : last + 1], inside)
            encoded.append(ids)
            lengths.append(np.diff(id_offsets))
        return np.concatenate(encoded), offsets_of(np.concatenate(lengths))

    def _encode_as_it_is(self, text: Array, offsets: Array, cuts: Array) -> tuple[Array, Array]:
        ids = np.empty(offsets[-1] - offsets[0] + len(cuts) + MOST_TOKENS, np.int32)
        id_offsets, room = np.zeros(len(offsets), np.int64), room_to_merge(np.diff(offsets).max(initial=0))
        _encode_pieces(text, offsets, self._model, self._table, room, ids, id_offsets)
        _insert_cuts(ids, id_offsets[-1], offsets[-1], cuts, self._sizes, self._model.line_end)
        id_offsets += np.searchsorted(cuts, offsets)
        return ids[: id_offsets[-1]], id_offsets


def _are_plain(added_tokens: list[dict[str, Any]]) -> bool:
    contents = "".join(token["content"] for token in added_tokens if not token["special"])
    return need_one_search(added_tokens) and contents.isascii() and len(contents) < MOST_BYTES - 64


@kernel
def _encode_pieces(
    text: Array, offsets: Array, model: _Model, table: WordTable, room: Array, ids: Array, id_offsets: Array
) -> None:
    """Encode `text` (uint8) into `ids`. `offsets` and `id_offsets` are [pieces + 1], and `room` is for merging."""
    for piece in range(len(offsets) - 1):
        at, stop, written = offsets[piece], offsets[piece + 1], id_offsets[piece]
        while at < stop:
            end = stop - (text[stop - 1] == LF) if model.whole_pieces else _line_end(text, at, stop)
            while at < end:
                added_start, added_end, token = _next_added(text, at, end, model)
                written = _encode_words(text, at, added_start, model, table, room, ids, written)
                ids[written] = token
                at, written = added_end, written + (token != NONE)
            ids[written] = model.line_end
            at, written = end + 1, written + (end < stop)
        id_offsets[piece + 1] = written


@inlined
def _line_end(text: Array, at: Any, stop: Any) -> Any:
    while at < stop and text[np.uint64(at)] != LF:
        at += 1
    return at


@inlined
def _next_added(text: Array, start: Any, stop: Any, model: _Model) -> tuple[Any, Any, Any]:
    """Return the start, the end and the id of the first added token, or NONE at `stop`."""
    for at in range(start, stop):
        if model.starts_added[text[np.uint64(at)]]:
            token, end = longest_match(model.added, ROOT, text, at, stop)
            if token != NONE:
                return at, end, token
    return stop, stop, NONE


@inlined
def _encode_words(
    text: Array, at: Any, stop: Any, model: _Model, table: WordTable, room: Array, ids: Array, written: Any
) -> Any:
    """Write the tokens of `text[at:stop]` to `ids[written:]`, and return where they end."""
    while at < stop:
        words = 0
        while at < stop and words < BATCH_WORDS:
            table.starts[words] = at
            table.ends[words] = at = word_end(text, at, stop, model.kinds)
            words += 1
        locate(table, text, words)
        for word in range(words):
            count = recall(table, text, word, ids, written)
            if count < 0:
                count = merge_word(text[table.starts[word] : table.ends[word]], model.merges, room, ids[written:])
                for later in range(written + 1, written + count):
                    ids[later] += model.mark
                remember(table, text, word, ids, written, count)
            written += count
    return written


@kernel
def _insert_cuts(ids: Array, count: Any, position: Any, cuts: Array, sizes: Array, line_end: int) -> None:
    """Put `line_end` after the last token that starts before each cut.

    `ids[:count]` spell the text up to `position`, byte for byte, so their `sizes` tell where each starts.
    """
    for cut in range(len(cuts) - 1, -1, -1):
        while position - sizes[ids[count - 1]] >= cuts[cut]:
            count -= 1
            position -= sizes[ids[count]]
            ids[count + cut + 1] = ids[count]
        ids[count + cut] = line_end
