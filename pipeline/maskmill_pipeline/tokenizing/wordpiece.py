"""WordPiece's greedy longest match, on a trie of the vocabulary's bytes."""

from typing import Any, NamedTuple

import numpy as np

from maskmill.arrays import Array, offsets_of
from maskmill.kernels import inlined, kernel
from maskmill.tokenizer import Tokenizer

_NONE = -1


class Trie(NamedTuple):
    """A hash table of edges. The edge in slot `s` leads to node `s + 1`; node 0 is the root."""

    edges: Array  # int32 [slots, 2]: parent << 8 | byte, and the token that ends at the child
    continuation_root: int  # The node after "##".
    unknown: int
    longest_word: int  # In characters; a longer word is unknown.


MOST_BYTES = 1 << 22  # So that a parent and a byte fit in an int32.


def build_trie(tokenizer: Tokenizer) -> Trie:
    model = tokenizer.backend.model
    entries = [token.encode() for token in tokenizer.tokens]
    data = np.frombuffer(b"".join(entries), np.uint8)
    edges = np.full((1 << (len(data) + 64).bit_length(), 2), _NONE, np.int32)
    _insert_all(edges, data, offsets_of(np.array([len(entry) for entry in entries])))
    continuation_root = _insert(edges, np.frombuffer(model.continuing_subword_prefix.encode(), np.uint8))
    return Trie(edges, continuation_root, tokenizer.special_ids.unk, model.max_input_chars_per_word)


@inlined
def _slot(edges: Array, label: Any) -> Any:
    """Where this edge is, or the free slot where it would be."""
    last = np.uint64(len(edges) - 1)
    slot = (np.uint64(label) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & last
    while edges[slot, 0] != label and edges[slot, 0] != _NONE:
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def _insert(edges: Array, entry: Array) -> int:
    node = 0
    for byte in entry:
        slot = _slot(edges, node << 8 | byte)
        edges[slot, 0] = node << 8 | byte
        node = int(np.int64(slot)) + 1
    return node


@kernel
def _insert_all(edges: Array, data: Array, offsets: Array) -> None:
    for token in range(len(offsets) - 1):
        if offsets[token] < offsets[token + 1]:
            edges[_insert(edges, data[offsets[token] : offsets[token + 1]]) - 1, 1] = token


@inlined
def split_word(word: Array, trie: Trie, out: Array, at: Any) -> int:
    """Write the tokens of a normalised word (uint8) to `out[at:]`, and return how many they are."""
    start, count = 0, 0
    while start < len(word):
        node = trie.continuation_root if start else 0
        token = _NONE
        for position in range(start, len(word)):
            slot = _slot(trie.edges, node << 8 | word[position])
            if trie.edges[slot, 0] == _NONE:
                break
            node = int(np.int64(slot)) + 1
            if trie.edges[slot, 1] != _NONE:
                token, start = trie.edges[slot, 1], position + 1
        if token == _NONE:
            out[at] = trie.unknown
            return 1
        out[at + count] = token
        count += 1
    return count
