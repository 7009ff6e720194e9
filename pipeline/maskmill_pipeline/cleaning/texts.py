"""A block of documents as the kernels take it, and what a step says of one."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from maskmill.numeric.arrays import Array, lengths_of, offsets_of
from maskmill.numeric.kernels import bytes_between, copy, inlined, kernel, lowest_bit
from maskmill.specs.cleaning import QUALITY_RULES, REPETITION_RULES, TRIMMED_TEXT_RULES
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.pieces import hash_bytes

KEPT = 0
EXACT_COPY, NEAR_COPY, ONLY_REPEATED_LINES = "exact_duplicate", "near_duplicate", "only_repeated_lines"
LANGUAGE, CONTAMINATED, ONLY_REMOVED_LINES = "language", "contaminated", "only_removed_lines"
FILTER_REASONS = (*REPETITION_RULES, *QUALITY_RULES, *TRIMMED_TEXT_RULES, ONLY_REMOVED_LINES)
# Why a document is dropped, in the order of the steps. In arrays a reason is its index here.
REASONS = ("", LANGUAGE, CONTAMINATED, *FILTER_REASONS, EXACT_COPY, NEAR_COPY, ONLY_REPEATED_LINES)


class Texts:
    """Documents of valid UTF-8: `data` is uint8, and `offsets` int64 [documents + 1]."""

    def __init__(self, data: Array, offsets: Array) -> None:
        self.data, self.offsets = data.view(), offsets.view()
        self.data.flags.writeable = self.offsets.flags.writeable = False  # Or each kernel would be compiled twice.

    @staticmethod
    def of_column(column: pa.Array) -> "Texts":
        """Return a view of Arrow's large strings."""
        _, offsets, data = column.buffers()
        return Texts(
            np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1]
        )

    @staticmethod
    def of_strings(strings: list[str]) -> "Texts":
        encoded = [text.encode(errors="replace") for text in strings]
        sizes = np.fromiter(map(len, encoded), np.int64)
        return Texts(np.frombuffer(b"".join(encoded), np.uint8), offsets_of(sizes))

    @staticmethod
    def of_ranges(data: Array, starts: Array, sizes: Array) -> "Texts":
        """Return a copy of these ranges of `data`."""
        offsets = offsets_of(sizes)
        source, target = Texts(data, starts), np.empty(offsets[-1], np.uint8)
        _copy_ranges(source.data, source.offsets, target, offsets)
        return Texts(target, offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> str:
        return str(self.data[self.offsets[row] : self.offsets[row + 1]].data, "utf-8")

    @property
    def sizes(self) -> Array:
        return lengths_of(self.offsets)

    @property
    def own_data(self) -> Array:
        """The part of `data` that the documents take up."""
        return self.data[self.offsets[0] : self.offsets[-1]]

    def column(self) -> pa.Array:
        return pa.LargeStringArray.from_buffers(len(self), pa.py_buffer(self.offsets), pa.py_buffer(self.data))

    def where(self, is_wanted: Array) -> "Texts":
        if is_wanted.all():
            return self
        return Texts.of_ranges(self.data, self.offsets[:-1][is_wanted], self.sizes[is_wanted])

    def hashes(self) -> Array:
        """Return a uint64 for each document, which is equal for exact copies."""
        hashes = np.empty(len(self), np.uint64)
        _hash_each(self.data, self.offsets, hashes)
        return hashes


@dataclass(frozen=True)
class Verdict:
    """A step's answer: a reason or KEPT for each document, and the documents as the step has left them."""

    reasons: Array  # uint8
    texts: Texts
    edits: Counter[str] = field(default_factory=Counter)  # What was removed or replaced, and how often.

    @staticmethod
    def dropping(is_dropped: Array, reason: str, texts: Texts, **edits: int) -> "Verdict":
        return Verdict(np.where(is_dropped, REASONS.index(reason), KEPT).astype(np.uint8), texts, Counter(edits))


@kernel
def _copy_ranges(data: Array, starts: Array, target: Array, offsets: Array) -> None:
    for row in range(len(starts)):
        copy(target, offsets[row], data, starts[row], offsets[row + 1] - offsets[row])


@kernel
def _hash_each(data: Array, offsets: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        hashes[row] = hash_bytes(data, offsets[row], offsets[row + 1], np.uint64(0))


@inlined
def line_end(text: Array, at: Any) -> Any:
    """Return the offset of the next LF, or else the text's length."""
    while at + 64 <= len(text):
        found = bytes_between(text, at, LF, LF)
        if found:
            return at + lowest_bit(found)
        at += 64
    while at < len(text) and text[at] != LF:
        at += 1
    return at
