"""Scan: decode the input once, store it as chunks of normalised text, and count what it holds."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from pydantic import TypeAdapter

from maskmill.arrays import Array, offsets_of
from maskmill.specs.data import ExampleSettings
from maskmill.storage import Folder
from maskmill_pipeline.corpus.files import InputSplit
from maskmill_pipeline.corpus.pieces import PIECE, PIECE_OVERHEAD, Pieces
from maskmill_pipeline.corpus.sentences import have_several_sentences
from maskmill_pipeline.held_out import LowestHashes
from maskmill_pipeline.job import SCANNED, TEXT, Job

# The corpus's digest is a polynomial in this over its documents' hashes, so that those of splits combine.
_DIGEST_BASE = 0x9E3779B97F4A7C15
_MODULUS = 1 << 64
_BYTES_A_TOKEN = 5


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
    pairable_bytes: int = 0  # In documents of several sentences.
    longest_document: int = 0

    def __add__(self, later: "Tally") -> "Tally":
        return Tally(
            self.documents + later.documents,
            self.pieces + later.pieces,
            self.lines + later.lines,
            self.bytes + later.bytes,
            (self.digest + pow(_DIGEST_BASE, self.documents, _MODULUS) * later.digest) % _MODULUS,
            self.pairable_bytes + later.pairable_bytes,
            max(self.longest_document, later.longest_document),
        )

    @property
    def weight(self) -> int:
        return self.bytes + PIECE_OVERHEAD * self.pieces


@dataclass(frozen=True)
class ScannedSplit:
    source: int
    tally: Tally
    chunks: list[Chunk]
    skipped: Counter[str]


_SCANNED_SPLIT = TypeAdapter(ScannedSplit)


@dataclass(frozen=True)
class Census:
    """What some splits hold. Censuses merge in any order."""

    splits: dict[int, ScannedSplit]
    lowest: dict[str, LowestHashes]  # Of the "train" sources' documents and "groups", and the "eval" sources'.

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
    """A split's census is stored after its text, so one that has it is done."""
    name = f"{SCANNED}/{index:06}"
    if job.work.exists(name):
        advance(sum(span.end - span.start for span in split.spans))
        return _stored_census(job.work, name, index)
    reader, writer = job.reader(), _ChunkWriter(job, f"{TEXT}/{index:06}")
    for pieces in itertools.chain.from_iterable(reader.read(span, advance) for span in split.spans):
        writer.add(pieces)
    writer.flush()
    scanned = ScannedSplit(split.source, writer.tally, writer.chunks, +reader.faults.counts)
    lowest = {job.split_of(split.source): writer.documents, "groups": writer.groups}
    arrays = {f"{side} {part}": values for side, own in lowest.items() for part, values in vars(own).items()}
    with job.work.writer(name) as file:
        np.savez(file, split=np.frombuffer(_SCANNED_SPLIT.dump_json(scanned), np.uint8), **arrays)
    return Census({index: scanned}, lowest)


def _stored_census(work: Folder, name: str, index: int) -> Census:
    with work.open(name) as file, np.load(file) as stored:
        sides = [key.split()[0] for key in stored if key.endswith(" hashes")]
        lowest = {side: LowestHashes(stored[f"{side} hashes"], stored[f"{side} totals"]) for side in sides}
        return Census({index: _SCANNED_SPLIT.validate_json(stored["split"].tobytes())}, lowest)


def pairable_bytes(pieces: Pieces, settings: ExampleSettings) -> int:
    """Those of pieces that can give a true pair. One sentence can too, if it is so long that it will be cut."""
    if not settings.has_pairs:
        return 0
    sizes = pieces.table["bytes"]
    several = have_several_sentences(pieces.text, offsets_of(sizes), settings.split_sentences)
    return int(sizes[several | (sizes > _BYTES_A_TOKEN * settings.max_seq_length)].sum())


class _ChunkWriter:
    """One compressed file or one huge document may fill many chunks, which are then tokenized in parallel."""

    def __init__(self, job: Job, prefix: str) -> None:
        self._work, self._prefix, self._size, self._spec = job.work, prefix, job.split_size, job.spec
        self._held: list[Pieces] = []
        self._weight = 0
        self._first_open = 0  # The first chunk that waits for the open document's hash.
        self.chunks: list[Chunk] = []
        self.tally = Tally()
        self.documents = self.groups = LowestHashes()

    def add(self, pieces: Pieces) -> None:
        weight = len(pieces.text) + PIECE_OVERHEAD * len(pieces.table)
        if self._weight + weight > 1.25 * self._size:  # With slack, so that a usual split is one chunk.
            self.flush()
        self.tally += Tally(lines=pieces.lines, pairable_bytes=pairable_bytes(pieces, self._spec))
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
        digest, sizes = int(((finished["hash"] ^ finished["group"]) * powers).sum()), finished["document_bytes"]
        self.tally += Tally(len(finished), len(table), 0, size, digest, 0, int(sizes.max(initial=0)))
        self.documents = self.documents.merge(LowestHashes.of(finished["hash"], sizes))
        if self._spec.is_grouped:
            self.groups = self.groups.merge(LowestHashes.of(finished["group"], sizes))


def read_chunk(work: Folder, chunk: Chunk) -> tuple[Array, Array, Array]:
    """Its text, its table of pieces, and the hash of each piece's whole document."""
    data = np.empty(work.size(chunk.name), np.uint8)
    with work.open(chunk.name) as file:
        file.readinto(data)  # type: ignore[attr-defined]
    table = data[: chunk.pieces * PIECE.itemsize].view(PIECE)
    hashes = np.append(table["hash"][table["last"]], np.uint64(chunk.open_document_hash))
    return data[table.nbytes :], table, hashes[np.cumsum(table["last"]) - table["last"]]
