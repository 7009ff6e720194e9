"""WordPiece's greedy longest match."""

import threading
import weakref
from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.utf8 import is_continuation
from maskmill_pipeline.tokenizing.trie import NONE, ROOT, build_trie, longest_match, node_of


class WordPieces(NamedTuple):
    trie: Array
    continuation_root: int  # The node after "##".
    unknown: int
    longest_word: int  # In characters; a longer word is unknown.


_built = weakref.WeakKeyDictionary[Tokenizer, WordPieces | None]()
_building = threading.Lock()


def word_pieces_of(tokenizer: Tokenizer) -> WordPieces | None:
    """Return the tokenizer's trie, which all its engines share, or None if the vocabulary is too large for one."""
    with _building:
        if tokenizer not in _built:
            _built[tokenizer] = _build(tokenizer)
        return _built[tokenizer]


def _build(tokenizer: Tokenizer) -> WordPieces | None:
    try:
        trie = build_trie(tokenizer.model_tokens)
    except OverflowError:
        return None
    model = tokenizer.backend.model
    continuation_root = node_of(trie, np.frombuffer(model.continuing_subword_prefix.encode(), np.uint8))
    return WordPieces(trie, continuation_root, tokenizer.special_ids.unk, model.max_input_chars_per_word)


@inlined
def _characters(word: Array) -> int:
    count = 0
    for byte in word:
        count += not is_continuation(byte)
    return count


@inlined
def split_word(word: Array, pieces: WordPieces, out: Array, at: Any) -> int:
    """Write the tokens of a normalised word (uint8) to `out[at:]`, and return how many they are."""
    if len(word) > pieces.longest_word and _characters(word) > pieces.longest_word:
        out[at] = pieces.unknown
        return 1
    start, count = 0, 0
    while start < len(word):
        token, start = longest_match(pieces.trie, pieces.continuation_root if start else ROOT, word, start, len(word))
        if token == NONE:
            out[at] = pieces.unknown
            return 1
        out[at + count] = token
        count += 1
    return count
