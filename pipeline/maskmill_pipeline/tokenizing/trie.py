"""A trie of tokens' bytes, for finding the longest one that a text starts with.

It is a hash table of edges, int32 [slots, 2]: parent << 8 | byte, and the token that ends at the child. The edge in
slot `s` leads to node `s + 1`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import inlined, kernel

ROOT, NONE = 0, -1
MOST_BYTES = 1 << 22  # Entries of so many bytes in all always fit. More fit if they share their beginnings.
_MOST_SLOTS = 1 << 23  # So that a parent and a byte fit in 32 bits.
_MOST_NODES = _MOST_SLOTS // 8 * 7


def build_trie(entries: Sequence[str]) -> Array:
    """Return a trie in which each entry's token is its index, without empty ones. Too many raise OverflowError."""
    data = np.frombuffer("".join(entries).encode(), np.uint8)
    edges = np.full((min(1 << (len(data) + 64).bit_length(), _MOST_SLOTS), 2), NONE, np.int32)
    if not _insert_all(edges, data, offsets_of(np.fromiter(map(len, map(str.encode, entries)), np.int64))):
        raise OverflowError("The entries need more nodes than a trie has.")
    return edges


@inlined
def _label(node: Any, byte: Any) -> Any:
    return np.int32(node << 8 | byte)


@inlined
def _slot(edges: Array, label: Any) -> Any:
    """Return where this edge is, or the free slot where it would be."""
    last = np.uint64(len(edges) - 1)
    slot = (np.uint64(label) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & last
    while edges[slot, 0] != label and edges[slot, 0] != NONE:
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def node_of(edges: Array, prefix: Array) -> int:
    """Return the node after these bytes, and add it if it is new."""
    node = ROOT
    for byte in prefix:
        slot = _slot(edges, _label(node, byte))
        edges[slot, 0] = _label(node, byte)
        node = int(np.int64(slot)) + 1
    return node


@kernel
def _insert_all(edges: Array, data: Array, offsets: Array) -> bool:
    """Add the entries in `data` (uint8) at `offsets` [entries + 1]. Return False once the table is too full."""
    nodes = 0
    for token in range(len(offsets) - 1):
        node = ROOT
        for byte in data[offsets[token] : offsets[token + 1]]:
            slot = _slot(edges, _label(node, byte))
            nodes += edges[slot, 0] == NONE
            if nodes > _MOST_NODES:
                return False
            edges[slot, 0] = _label(node, byte)
            node = int(np.int64(slot)) + 1
        if node != ROOT:
            edges[node - 1, 1] = token
    return True


@inlined
def longest_match(edges: Array, node: Any, text: Array, start: Any, stop: Any) -> tuple[Any, Any]:
    """Return the longest token below `node` that `text[start:stop]` begins with and its end, or NONE and `start`."""
    token, end = NONE, start
    for at in range(start, stop):
        slot = _slot(edges, _label(node, text[np.uint64(at)]))
        if edges[slot, 0] == NONE:
            break
        node = np.int64(slot) + 1
        if edges[slot, 1] != NONE:
            token, end = edges[slot, 1], at + 1
    return token, end
