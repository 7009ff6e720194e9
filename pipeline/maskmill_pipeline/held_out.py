"""Choosing the held-out documents: those whose content hash is below a threshold.

All copies of a document have one hash, so no copy of a held-out one is trained on. The seed plays no part, so
datasets of other lengths or seeds from the same text hold out the same documents.
"""

from dataclasses import dataclass, field

import numpy as np

from maskmill.arrays import Array

DEFAULT_FRACTION = 0.01
DEFAULT_BYTES = 4 << 20
FEWEST_DOCUMENTS = 2  # On either side: the random half of a pair needs another document.
_LARGEST_DEFAULT_SHARE = 0.1
_KEPT = 8192
_HASHES = 1 << 64


@dataclass(frozen=True)
class LowestHashes:
    """The documents with the lowest distinct hashes: a bounded, uniform sample of the distinct documents."""

    hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    sizes: Array = field(default_factory=lambda: np.empty(0, np.int64))

    def merge(self, other: "LowestHashes") -> "LowestHashes":
        hashes, first = np.unique(np.concatenate([self.hashes, other.hashes]), return_index=True)
        return LowestHashes(hashes[:_KEPT].copy(), np.concatenate([self.sizes, other.sizes])[first[:_KEPT]])

    @property
    def distinct_documents(self) -> int:
        """Exact up to the sample's size, and within about 1% beyond it."""
        if len(self.hashes) < _KEPT:
            return len(self.hashes)
        return _KEPT * _HASHES // (int(self.hashes[-1]) + 1)


@dataclass(frozen=True)
class HeldOut:
    below: int = 0
    documents: int = 0
    bytes: int = 0


def choose_held_out(lowest: LowestHashes, fraction: float | None) -> HeldOut:
    """Nothing is held out if the fraction is 0 or the corpus is too small."""
    distinct = lowest.distinct_documents
    count = round(distinct * (DEFAULT_FRACTION if fraction is None else fraction))
    if fraction is None:
        sizes = np.cumsum(lowest.sizes)
        fitting = np.searchsorted(sizes, DEFAULT_BYTES, side="right")
        count = min(count, int(fitting if fitting < len(sizes) else fitting * DEFAULT_BYTES // sizes[-1]))
    count = max(count, FEWEST_DOCUMENTS)
    if fraction == 0 or distinct - count < FEWEST_DOCUMENTS:
        return HeldOut()
    if count > len(lowest.hashes):
        return HeldOut(count * _HASHES // distinct, count, int(count * lowest.sizes.mean()))
    size = int(lowest.sizes[:count].sum())
    # By default, do not give up much of a small corpus, nor the bulk of an uneven one.
    if fraction is None and (
        count > _LARGEST_DEFAULT_SHARE * distinct or (size > lowest.sizes.sum() / 2 and len(lowest.hashes) < _KEPT)
    ):
        return HeldOut()
    return HeldOut(int(lowest.hashes[count - 1]) + 1, count, size)
