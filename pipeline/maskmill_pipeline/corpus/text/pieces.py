"""Cutting documents into bounded pieces, and hashing them.

Cuts are measured from a document's start, so they depend on its text alone.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.draws import mix
from maskmill.numeric.kernels import kernel, load_uint64
from maskmill_pipeline.corpus.text.lines import LF, Text
from maskmill_pipeline.corpus.text.utf8 import is_continuation

# A document of up to twice this stays whole. A longer one is cut into pieces of half of this to all of it.
PIECE_BYTES = 1 << 16
# What a piece costs in memory beside its text, so that a corpus of tiny documents is bounded too.
PIECE_OVERHEAD = 32

# `hash` covers the document up to the piece's end, so a last piece has the document's; so does `document_bytes`.
# `group` is the hash of what --split-by names.
PIECE = np.dtype(
    [("bytes", "<i8"), ("index", "<i8"), ("hash", "<u8"), ("document_bytes", "<i8"), ("group", "<u8"), ("last", "?")]
)


@dataclass(frozen=True)
class Origins:
    """Where each piece of a batch came from."""

    member: str  # The path inside an archive, and else "".
    rows: Array  # int64 [pieces]: the number of its record, or in plain text of its document, from the span's start
    values: dict[str, list[Any]]  # For each kept field, its value in each piece's record, or None.


@dataclass(frozen=True)
class Pieces:
    text: Array  # uint8, the pieces one after another
    table: Array  # PIECE [pieces]
    lines: int
    origins: Origins | None = None


class PieceCutter:
    """Cuts one stream of text. `as_documents` makes each piece a document, and `group` is the default group."""

    def __init__(self, as_documents: bool = False, group: int = 0) -> None:
        self._as_documents, self._group = as_documents, group
        self._open_text = np.empty(0, np.uint8)
        self._next = np.zeros(1, PIECE)  # The open document's progress.

    def feed(self, text: Text) -> Pieces:
        data = np.concatenate([self._open_text, text.data])
        ends = text.document_ends + len(self._open_text)
        table = np.empty(len(ends) + 2 * len(data) // PIECE_BYTES + 1, PIECE)
        groups = np.full(len(ends) + 1, self._group, np.uint64)
        if text.groups is not None:
            groups[:-1] = text.groups
        count, used = _cut(data, ends, groups, self._as_documents, self._next, table)
        self._open_text = data[used:]
        return Pieces(data[:used], table[:count], text.lines)


@kernel
def hash_bytes(data: Array, start: Any, end: Any, seed: Any) -> Any:
    """Return a 64-bit hash of `data[start:end]` (uint8) that goes on from `seed`."""
    value = mix(seed + np.uint64(end - start))
    while start + 8 <= end:
        value = mix(value ^ load_uint64(data, start))
        start += 8
    tail = np.uint64(1)
    for at in range(start, end):
        tail = tail << np.uint64(8) | np.uint64(data[at])
    return mix(value ^ tail)


@kernel
def _cut_point(data: Array, start: Any) -> Any:
    """Return where a piece ends: at the last line end in its room's second half, or a space, or a character."""
    for separator in (LF, 0x20, 0x09):
        for at in range(start + PIECE_BYTES - 1, start + PIECE_BYTES // 2, -1):
            if data[at] == separator:
                return at + 1 if separator == LF else at
    at = start + PIECE_BYTES
    while is_continuation(data[at]):
        at -= 1
    return at


@kernel
def _cut(
    data: Array, document_ends: Array, groups: Array, as_documents: bool, upcoming: Array, table: Array
) -> tuple[int, Any]:
    """Fill `table` (PIECE) with each piece of `data` whose end is certain. Return their count and their bytes.

    `groups` is [document ends + 1], and `upcoming` (PIECE [1]) carries the open document over.
    """
    state = upcoming[0]
    start: Any = np.int64(0)
    count, document = 0, 0
    while True:
        closed = document < len(document_ends)
        end = document_ends[document] if closed else len(data)
        last = end - start <= 2 * PIECE_BYTES
        if last and not closed:
            return count, start
        if not last:
            end = _cut_point(data, start)
        state["bytes"], state["last"], state["group"] = end - start, last or as_documents, groups[document]
        state["hash"] = hash_bytes(data, start, end, state["hash"])
        state["document_bytes"] += end - start
        table[count] = state
        state["index"] += 1
        if state["last"]:
            state["index"] = state["document_bytes"] = state["hash"] = 0
        start, count, document = end, count + 1, document + last
