"""A trie of tokens' bytes, for finding the longest one that a text starts with.

It is a hash table of edges, int32 [slots, 2]: parent << 8 | byte, and the token that ends at the child. The edge in
slot `s` leads to node `s + 1`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from maskmill.arrays import Array, offsets_of
from maskmill.kernels import inlined, kernel

ROOT, NONE = 0, -1
MOST_BYTES = 1 << 22  # So that a parent and a byte fit in an int32.


def build_trie(entries: Sequence[str]) -> Array:
    """An entry's token is its index. Empty ones are left out."""
    encoded = [entry.encode() for entry in entries]
    data = np.frombuffer(b"".join(encoded), np.uint8)
    edges = np.full((1 << (len(data) + 64).bit_length(), 2), NONE, np.int32)
    _insert_all(edges, data, offsets_of(np.fromiter(map(len, encoded), np.int64)))
    return edges


@inlined
def _slot(edges: Array, label: Any) -> Any:
    """Where this edge is, or the free slot where it would be."""
    last = np.uint64(len(edges) - 1)
    slot = (np.uint64(label) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) & last
    while edges[slot, 0] != label and edges[slot, 0] != NONE:
        slot = (slot + np.uint64(1)) & last
    return slot


@kernel
def node_of(edges: Array, prefix: Array) -> int:
    """The node after these bytes, which is added if it is new."""
    node = ROOT
    for byte in prefix:
        slot = _slot(edges, node << 8 | byte)
        edges[slot, 0] = node << 8 | byte
        node = int(np.int64(slot)) + 1
    return node


@kernel
def _insert_all(edges: Array, data: Array, offsets: Array) -> None:
    for token in range(len(offsets) - 1):
        if offsets[token] < offsets[token + 1]:
            edges[node_of(edges, data[offsets[token] : offsets[token + 1]]) - 1, 1] = token


@inlined
def longest_match(edges: Array, node: Any, text: Array, start: Any, stop: Any) -> tuple[Any, Any]:
    """The longest token below `node` that `text[start:stop]` begins with, and its end; or NONE and `start`."""
    token, end = NONE, start
    for at in range(start, stop):
        slot = _slot(edges, node << 8 | text[np.uint64(at)])
        if edges[slot, 0] == NONE:
            break
        node = np.int64(slot) + 1
        if edges[slot, 1] != NONE:
            token, end = edges[slot, 1], at + 1
    return token, end
