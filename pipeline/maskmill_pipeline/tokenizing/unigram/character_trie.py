"""A trie of pieces' characters, for finding all the pieces that a text starts with.

Unigram walks it from every character, and it is larger than the processor's cache. So unlike the trie of bytes, it
takes one step for a character, a node's slot depends only on the text and can be fetched early, and a node tells
most of the characters that cannot follow it.

It is a hash table of nodes, int64 [slots, 2]. The first number is the parent << 21 | the code point, where a node is
its slot + 2. The second is 32 bits for the characters that may follow, above the piece's token + 1. A free slot is 0.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import inlined, kernel

ROOT = 1
_MOST_SLOTS = 1 << 23
_TOKEN_BITS = (1 << 32) - 1


def build_character_trie(pieces: Sequence[str]) -> Array:
    """Return a trie in which each piece's token is its index, without empty ones. Too many raise OverflowError."""
    codes = np.frombuffer("".join(pieces).encode("utf-32-le"), "<i4")
    lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
    for bits in range((3 * int(np.count_nonzero(lengths)) + 8).bit_length(), _MOST_SLOTS.bit_length()):
        nodes = np.zeros((1 << bits, 2), np.int64)
        if _insert_all(nodes, codes, offsets_of(lengths)):
            return nodes
    raise OverflowError("The pieces need more nodes than a trie has.")


@inlined
def hashed(key: Any, code: Any) -> Any:
    """Return the key of a text with one more character. That of no text is 0."""
    return (key + code + 1) * -0x61C8864680B583EB


@inlined
def first_slot(nodes: Array, key: Any) -> Any:
    return key >> 40 & len(nodes) - 1


@inlined
def child(nodes: Array, node: Any, key: Any, code: Any) -> tuple[Any, Any]:
    """Return the node after this character, whose text has `key`, and its second number, or 0 if there is none."""
    slot, label = first_slot(nodes, key), node << 21 | code
    while nodes[np.uint64(slot), 0] != label and nodes[np.uint64(slot), 0]:
        slot = slot + 1 & len(nodes) - 1
    return slot + 2, nodes[np.uint64(slot), 1]


@inlined
def token_of(value: Any) -> Any:
    """Return the token of a node's piece, or -1."""
    return (value & _TOKEN_BITS) - 1


@inlined
def follower_bit(code: Any) -> Any:
    return 1 << 32 + (code & 31)


@kernel
def _insert_all(nodes: Array, codes: Array, offsets: Array) -> bool:
    """Add the pieces in `codes` (int32) at `offsets` [pieces + 1]. Return False once the table is too full."""
    count = 0
    for token in range(len(offsets) - 1):
        node, key, stop = np.int64(ROOT), np.int64(0), offsets[token + 1]
        for at in range(offsets[token], stop):
            code = np.int64(codes[at])
            label, key = node << 21 | code, hashed(key, code)
            node, value = child(nodes, node, key, code)
            count += not value
            if count > len(nodes) // 3 * 2:
                return False
            if at + 1 < stop:
                value |= follower_bit(np.int64(codes[at + 1]))
            else:  # Of two equal pieces the last wins.
                value = value & ~_TOKEN_BITS | token + 1
            nodes[node - 2, 0], nodes[node - 2, 1] = label, value
    return True
