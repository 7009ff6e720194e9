"""Joining copies into clusters, whose first document stays, without holding all documents at once.

A link says that two documents are copies. Each document has a parent: itself, or an earlier one of its cluster. A
worker holds the parents of one range of documents. A link that it cannot settle there becomes a link between two
earlier documents, so links only ever move to earlier ranges. The first of each cluster ends as the only one that is
its own parent, in whatever order the links came.
"""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel

# A key is the hash of a document's text (`is_exact`), or of one band of its signature.
KEY = np.dtype([("key", "<u8"), ("document", "<i8"), ("is_exact", "?")])
LINK = np.dtype([("later", "<i8"), ("earlier", "<i8"), ("is_exact", "?")])
MEMBER = np.dtype([("parent", "<i8"), ("is_exact", "?")])  # `is_exact`: an earlier document has the very same text.


def match(keys: Array) -> tuple[Array, Array]:
    """Link each document to the first that has the same key. Return each key's first entry, and the links."""
    keys = keys.take(np.argsort(np.ascontiguousarray(keys["key"])))
    is_new = np.append(True, keys["key"][1:] != keys["key"][:-1])[: len(keys)]
    firsts = np.minimum.reduceat(keys["document"], np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
    is_later = keys["document"] != firsts
    later = keys.compress(is_later)
    links = np.empty(len(later), LINK)
    links["later"], links["earlier"], links["is_exact"] = later["document"], firsts[is_later], later["is_exact"]
    return keys.compress(~is_later), links


def unlinked(first: int, count: int) -> Array:
    """Return the MEMBERs of a range of documents, each in a cluster of its own."""
    members = np.zeros(count, MEMBER)
    members["parent"] = np.arange(first, first + count)
    return members


def join(members: Array, first: int, links: Array) -> Array:
    """Apply links of the documents from `first` on to their `members`. Return the links left for earlier ranges."""
    links = links.copy()
    left = links[: _join(members, first, links)]
    left = left.take(np.lexsort((left["earlier"], left["later"])))
    return left.compress(np.append(True, left[1:] != left[:-1])[: len(left)])


@kernel
def _join(members: Array, first: Any, links: Array) -> int:
    """Do `join`'s work. The links that are left go to the front of `links`, and their number is returned."""
    left = 0
    for number in range(len(links)):
        later, earlier = links[number]["later"], links[number]["earlier"]
        members[later - first]["is_exact"] |= links[number]["is_exact"]
        while later != earlier and later >= first:
            parent = members[later - first]["parent"]
            members[later - first]["parent"] = min(parent, earlier)
            later, earlier = (earlier, earlier) if parent == later else (max(parent, earlier), min(parent, earlier))
        if later != earlier:
            links[left]["later"], links[left]["earlier"], links[left]["is_exact"] = later, earlier, False
            left += 1
    return left


@kernel
def flatten(members: Array, first: Any) -> None:
    """Give each document its furthest ancestor in the range as its parent, or else that one's parent."""
    for number in range(len(members)):
        parent = members[number]["parent"]
        if parent >= first:
            members[number]["parent"] = members[parent - first]["parent"]
