"""Byte-pair encoding of one word: merge the neighbours of the lowest rank, leftmost first, until none can be."""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined, kernel

_FREE = -1
_NO_MERGE = (1 << 31) - 1  # The rank of a pair that has none.
_PLACE = (1 << 32) - 1

# Byte-level tokens spell a printable byte as its Latin-1 character, and the others as U+0100 and onwards.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_SPELLINGS = {byte: chr(byte) for byte in _PRINTABLE} | {
    byte: chr(0x100 + index) for index, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}


class Merges(NamedTuple):
    byte_tokens: Array  # int32 [256]
    ranks: Array  # A hash table, int32 [slots, 3]: left token, right token, rank.
    results: Array  # int32 [ranks]: the token that each merge makes


def merges_of(model: dict[str, Any]) -> Merges:
    """Return the merges in the "model" of a tokenizer.json."""
    ids = model["vocab"]
    pairs = np.array([ids[token] for pair in model["merges"] for token in pair], np.int32).reshape(-1, 2)
    ranks = np.full((2 << len(pairs).bit_length(), 3), (_FREE, _FREE, _NO_MERGE), np.int32)
    _insert_all(ranks, pairs)
    byte_tokens = np.array([ids.get(BYTE_SPELLINGS[byte], 0) for byte in range(256)], np.int32)
    return Merges(byte_tokens, ranks, np.array([ids[left + right] for left, right in model["merges"]], np.int32))


def room_to_merge(longest_word: int) -> Array:
    return np.empty(4 * longest_word, np.int64)


@inlined
def _slot(ranks: Array, left: Any, right: Any) -> Any:
    """Return where this pair is, or the free slot where it would be."""
    last = np.uint64(len(ranks) - 1)
    slot = (np.uint64(np.int64(left) << 32 | right) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & last
    while ranks[slot, 0] != _FREE and (ranks[slot, 0] != left or ranks[slot, 1] != right):
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def _insert_all(ranks: Array, pairs: Array) -> None:
    """Add `pairs` [merges, 2] to the hash table `ranks`, each with its index as its rank."""
    for rank in range(len(pairs)):
        entry = ranks[_slot(ranks, pairs[rank, 0], pairs[rank, 1])]
        entry[0], entry[1], entry[2] = pairs[rank, 0], pairs[rank, 1], rank


@inlined
def _rank(ranks: Array, tokens: Array, left: Any, right: Any) -> Any:
    """Return the rank of the tokens at two places in a word. The second place may be the word's end."""
    return ranks[_slot(ranks, tokens[left], tokens[right]), 2] if right < len(tokens) else _NO_MERGE


@inlined
def _set_rank(tree: Array, place: Any, rank: Any) -> None:
    node, lowest = np.uint64(len(tree) // 2 + place), np.int64(rank) << 32 | place
    tree[node] = lowest
    while node > 1:
        lowest = min(lowest, tree[node ^ np.uint64(1)])
        node >>= np.uint64(1)
        tree[node] = lowest


@kernel
def merge_word(word: Array, merges: Merges, room: Array, out: Array) -> int:
    """Write the tokens of a word (uint8 [size]) to the start of `out` [size or more]. Return how many they are.

    A token stays at the place of its first byte, linked to its neighbours. Each has a leaf, rank << 32 | place, in a
    binary tree of minima. The root is then the next merge, and a long word does not take quadratic time.
    """
    size = len(word)
    tokens, before, after, tree = out[:size], room[:size], room[size : 2 * size], room[2 * size : 4 * size]
    for place in range(size):
        tokens[place], before[place], after[place] = merges.byte_tokens[word[place]], place - 1, place + 1
    for place in range(size):
        tree[size + place] = np.int64(_rank(merges.ranks, tokens, place, place + 1)) << 32 | place
    for node in range(size - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])

    while tree[1] >> 32 != _NO_MERGE:
        rank, place = tree[1] >> 32, tree[1] & _PLACE
        absorbed = after[place]
        tokens[place], after[place] = merges.results[rank], after[absorbed]
        if after[place] < size:
            before[after[place]] = place
        _set_rank(tree, absorbed, _NO_MERGE)
        _set_rank(tree, place, _rank(merges.ranks, tokens, place, after[place]))
        if place:
            _set_rank(tree, before[place], _rank(merges.ranks, tokens, before[place], place))

    place, count = 0, 0
    while place < size:
        tokens[count] = tokens[place]
        place, count = after[place], count + 1
    return count
