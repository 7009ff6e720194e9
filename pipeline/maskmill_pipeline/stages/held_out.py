"""Choosing the held-out documents: those whose content hash, or whose group's hash, is below a threshold.

All copies of a document have one hash, so no copy of a held-out one is trained on. The seed plays no part, so
datasets of other lengths or seeds from the same text hold out the same documents.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from maskmill.errors import InputError
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase

DEFAULT_FRACTION = 0.01
DEFAULT_BYTES = 4 << 20
FEWEST_DOCUMENTS = 2  # On either side: the random half of a pair needs another document.
_LARGEST_DEFAULT_SHARE = 0.1
_KEPT = 8192
_HASHES = 1 << 64


@dataclass(frozen=True)
class LowestHashes:
    """The lowest distinct hashes of some documents: a bounded, uniform sample of their contents or their groups."""

    hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    totals: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))  # Documents and bytes with each hash.

    @staticmethod
    def of(hashes: Array, sizes: Array) -> "LowestHashes":
        return LowestHashes().merge(LowestHashes(hashes, np.stack([np.ones_like(sizes), sizes], axis=1)))

    def merge(self, other: "LowestHashes") -> "LowestHashes":
        hashes = np.concatenate([self.hashes, other.hashes])
        order = np.argsort(hashes)
        distinct, firsts = np.unique(hashes[order], return_index=True)
        totals = np.add.reduceat(np.concatenate([self.totals, other.totals])[order], firsts)
        return LowestHashes(distinct[:_KEPT].copy(), totals[:_KEPT].copy())

    def one_copy_each(self) -> "LowestHashes":
        return LowestHashes(self.hashes, self.totals // self.totals[:, :1])

    @property
    def distinct(self) -> int:
        """The number of distinct hashes: exact up to the sample's size, and within about 1% beyond it."""
        if len(self.hashes) < _KEPT:
            return len(self.hashes)
        return _KEPT * _HASHES // (int(self.hashes[-1]) + 1)

    def lowest(self, count: int) -> "HeldOut":
        """Hold out the `count` lowest hashes of the corpus. Where the sample has fewer, the result is estimated."""
        if count > len(self.hashes):
            return HeldOut(count * _HASHES // self.distinct, *(count * self.totals.mean(axis=0)).astype(int).tolist())
        return HeldOut(int(self.hashes[count - 1]) + 1, *self.totals[:count].sum(axis=0).tolist())


@dataclass(frozen=True)
class HeldOut:
    """A threshold for hashes, and how much text is below it."""

    below: int = 0
    documents: int = 0
    bytes: int = 0


def choose_held_out(sample: LowestHashes, fraction: float | None, grouped: bool = False) -> HeldOut:
    """Choose the threshold for a fraction. Nothing is held out if that is 0, or if the corpus is too small."""
    documents, sizes = np.cumsum(sample.totals, axis=0).T
    count = round(sample.distinct * (DEFAULT_FRACTION if fraction is None else fraction))
    if fraction is None:
        fitting = np.searchsorted(sizes, DEFAULT_BYTES, side="right")
        count = min(count, int(fitting if fitting < len(sizes) else fitting * DEFAULT_BYTES // sizes[-1]))
    count = max(count, int(np.searchsorted(documents, FEWEST_DOCUMENTS)) + 1)
    if fraction == 0 or count >= sample.distinct:
        return HeldOut()
    held_out, whole = sample.lowest(count), sample.lowest(sample.distinct)
    # By default, do not give up much of a small corpus, nor the bulk of an uneven one.
    too_many = count > _LARGEST_DEFAULT_SHARE * sample.distinct and not grouped
    if whole.documents - held_out.documents < FEWEST_DOCUMENTS or (
        fraction is None and (too_many or held_out.bytes > whole.bytes / 2)
    ):
        return HeldOut()
    return held_out


def named_records(groups: LowestHashes, names: Sequence[str]) -> HeldOut:
    """Hold out the FASTA records with these names, whose groups the reader numbered from 0, far below all others."""
    numbers = {name: number for number, name in enumerate(names)}
    if missing := [name for name, number in numbers.items() if number not in groups.hashes]:
        raise InputError(
            Phrase("{eval_records}: no FASTA record with bases is named {}.", ", ".join(missing)),
            "Give the first word after a header's >, in its own case.",
        )
    if len(groups.hashes) == len(numbers):
        raise InputError(Phrase("{eval_records} names every record."), "Leave some for training.")
    return groups.lowest(len(numbers))
