"""Scan: decode the input once, store it as chunks of normalised text, and count what it holds."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from maskmill.arrays import Array
from maskmill.storage import Folder
from maskmill_pipeline.corpus.files import InputSplit
from maskmill_pipeline.corpus.pieces import PIECE, PIECE_OVERHEAD, Pieces
from maskmill_pipeline.corpus.reading import read_span
from maskmill_pipeline.held_out import LowestHashes
from maskmill_pipeline.job import TEXT, Job

# The corpus's digest is a polynomial in this over its documents' hashes, so that those of splits combine.
_DIGEST_BASE = 0x9E3779B97F4A7C15
_MODULUS = 1 << 64


@dataclass(frozen=True)
class Chunk:
    """Stored text, about a split's worth."""

    name: str
    pieces: int
    bytes: int
    open_document_hash: int = 0  # Of a document that goes on in the next chunk.


@dataclass(frozen=True)
class Tally:
    """Counts of a stretch of the corpus. Adding the next stretch's gives those of both."""

    documents: int = 0
    pieces: int = 0
    lines: int = 0
    bytes: int = 0
    digest: int = 0

    def __add__(self, later: "Tally") -> "Tally":
        return Tally(
            self.documents + later.documents,
            self.pieces + later.pieces,
            self.lines + later.lines,
            self.bytes + later.bytes,
            (self.digest + pow(_DIGEST_BASE, self.documents, _MODULUS) * later.digest) % _MODULUS,
        )

    @property
    def weight(self) -> int:
        return self.bytes + PIECE_OVERHEAD * self.pieces


@dataclass(frozen=True)
class ScannedSplit:
    source: int
    tally: Tally
    chunks: list[Chunk]


@dataclass(frozen=True)
class Census:
    """What some splits hold. Censuses merge in any order."""

    splits: dict[int, ScannedSplit]
    lowest: dict[str, LowestHashes]  # Of the "train" sources and of the "eval" ones.

    @staticmethod
    def merge(parts: Iterable["Census"]) -> "Census":
        merged = Census({}, {})
        for part in parts:
            merged.splits.update(part.splits)
            for side, lowest in part.lowest.items():
                merged.lowest[side] = merged.lowest.get(side, LowestHashes()).merge(lowest)
        return merged

    def in_order(self) -> list[ScannedSplit]:
        return [self.splits[index] for index in sorted(self.splits)]


def scan(job: Job, index: int, split: InputSplit, advance: Callable[[int], None]) -> Census:
    writer = _ChunkWriter(job.work, f"{TEXT}/{index:06}", job.split_size)
    for pieces in itertools.chain.from_iterable(read_span(span, job.spec, advance) for span in split.spans):
        writer.add(pieces)
    writer.flush()
    side = job.split_of(split.source)
    return Census({index: ScannedSplit(split.source, writer.tally, writer.chunks)}, {side: writer.lowest})


class _ChunkWriter:
    """One compressed file or one huge document may fill many chunks, which are then tokenized in parallel."""

    def __init__(self, work: Folder, prefix: str, size: int) -> None:
        self._work, self._prefix, self._size = work, prefix, size
        self._held: list[Pieces] = []
        self._weight = 0
        self._first_open = 0  # The first chunk that waits for the open document's hash.
        self.chunks: list[Chunk] = []
        self.tally = Tally()
        self.lowest = LowestHashes()

    def add(self, pieces: Pieces) -> None:
        weight = len(pieces.text) + PIECE_OVERHEAD * len(pieces.table)
        if self._weight + weight > 1.25 * self._size:  # With slack, so that a usual split is one chunk.
            self.flush()
        self.tally += Tally(lines=pieces.lines)
        if weight:
            self._held.append(pieces)
            self._weight += weight

    def flush(self) -> None:
        if not self._held:
            return
        table = np.concatenate([pieces.table for pieces in self._held])
        name = f"{self._prefix}-{len(self.chunks):05}"
        self._work.put(name, table.tobytes(), *(pieces.text.data for pieces in self._held))
        self._held, self._weight = [], 0

        finished = table[table["last"]]
        if len(finished):
            for index in range(self._first_open, len(self.chunks)):
                self.chunks[index] = dataclasses.replace(
                    self.chunks[index], open_document_hash=int(finished["hash"][0])
                )
            self._first_open = len(self.chunks)
        size = int(table["bytes"].sum())
        self.chunks.append(Chunk(name, len(table), size))
        powers = np.uint64(_DIGEST_BASE) ** np.arange(len(finished), dtype=np.uint64)
        self.tally += Tally(len(finished), len(table), 0, size, int((finished["hash"] * powers).sum()))
        self.lowest = self.lowest.merge(LowestHashes(finished["hash"], finished["document_bytes"]))


def read_chunk(work: Folder, chunk: Chunk) -> tuple[Array, Array, Array]:
    """Its text, its table of pieces, and the hash of each piece's whole document."""
    data = np.empty(work.size(chunk.name), np.uint8)
    with work.open(chunk.name) as file:
        file.readinto(data)  # type: ignore[attr-defined]
    table = data[: chunk.pieces * PIECE.itemsize].view(PIECE)
    hashes = np.append(table["hash"][table["last"]], np.uint64(chunk.open_document_hash))
    return data[table.nbytes :], table, hashes[np.cumsum(table["last"]) - table["last"]]
