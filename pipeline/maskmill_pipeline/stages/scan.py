"""Scan: decode the input once, store it as chunks of normalised text, and count what it holds."""

import contextlib
import dataclasses
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, TypeVar

import numpy as np
from pydantic import TypeAdapter

from maskmill.corpus.faults import Faults, Losses
from maskmill.corpus.formats.choices import Choice
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.specs.data import CorpusSettings
from maskmill.storage.folder import Folder
from maskmill_pipeline.corpus.files import Span, WorkUnit
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.text.pieces import PIECE, PIECE_OVERHEAD, Pieces
from maskmill_pipeline.corpus.text.sentences import have_several_sentences
from maskmill_pipeline.stages.folders import SCANNED, TEXT
from maskmill_pipeline.stages.held_out import LowestHashes

# The corpus's digest is a polynomial in this over its documents' hashes, so that the digests of units combine.
_DIGEST_BASE = 0x9E3779B97F4A7C15
_MODULUS = 1 << 64
_BYTES_A_TOKEN = 5
_READERS = 16
_SLICE_BYTES = 2 << 20
Stored = TypeVar("Stored")


class PairRules(NamedTuple):
    """What decides whether a document can give a true pair."""

    max_seq_length: int
    split_sentences: bool


@dataclass(frozen=True)
class ScanSettings:
    corpus: CorpusSettings
    purpose: Purpose
    is_grouped: bool
    pairs: PairRules | None

    def reader(self, choice: Choice) -> Reader:
        return Reader(self.corpus, choice, self.purpose)


@dataclass(frozen=True)
class Chunk:
    """A scratch file: about one unit's worth of text, and after it the table of its pieces."""

    name: str
    pieces: int
    bytes: int
    open_document_hash: int = 0  # That of a document that goes on in the next chunk.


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
class ScannedUnit:
    """What Scan found in one unit of work."""

    source: int
    tally: Tally
    chunks: list[Chunk]
    skipped: Counter[str]
    losses: Losses = dataclasses.field(default_factory=Losses)


_SCANNED_UNIT = TypeAdapter(ScannedUnit)


@dataclass(frozen=True)
class Census:
    """What the corpus holds."""

    units: list[ScannedUnit]
    lowest: dict[str, LowestHashes]  # Of the "train" sources' documents and "groups", and the "eval" sources'.


def scan(
    settings: ScanSettings,
    scratch: Folder,
    index: int,
    unit: WorkUnit,
    chunk_size: int,
    advance: Callable[[int], None],
) -> None:
    """Store a unit's text and then its census. A unit that has a census is done, and is not read again."""
    if scratch.exists(name := _census_name(index)):
        advance(sum(span.end - span.start for span in unit.spans))
        return

    def store(reader: Reader, spans: Sequence[Span], advance: Callable[[int], None]) -> _ChunkWriter:
        with contextlib.ExitStack() as open_chunk:
            writer = _ChunkWriter(settings, scratch, f"{TEXT}/{index:06}", chunk_size, open_chunk)
            for pieces in itertools.chain.from_iterable(reader.read(span, advance) for span in spans):
                writer.add(pieces)
            writer.flush()
        return writer

    writer, faults = read_sound_files(lambda: settings.reader(unit.choice), unit, store, advance)
    scanned = ScannedUnit(unit.source, writer.tally, writer.chunks, +faults.counts, faults.losses)
    split = "train" if unit.source < len(settings.corpus.inputs) else "eval"
    lowest = {split: writer.documents, "groups": writer.groups}
    arrays = {f"{side} {part}": values for side, own in lowest.items() for part, values in vars(own).items()}
    with scratch.writer(name) as file:
        np.savez(file, split=np.frombuffer(_SCANNED_UNIT.dump_json(scanned), np.uint8), **arrays)


def read_sound_files(
    new_reader: Callable[[], Reader],
    unit: WorkUnit,
    store: Callable[[Reader, Sequence[Span], Callable[[int], None]], Stored],
    advance: Callable[[int], None],
) -> tuple[Stored, Faults]:
    """Have `store` read a unit, and again without any files that prove damaged after some of their text has come."""
    reader = new_reader()
    stored = store(reader, unit.spans, advance)
    if damaged := reader.faults.damaged:
        reader = new_reader()
        for span in unit.spans:
            if span.path in damaged:
                reader.faults.losses.seen["file bytes"] += span.end
                reader.faults.lose_file(span.path, span.end, damaged[span.path])
        stored = store(reader, [span for span in unit.spans if span.path not in damaged], lambda _: None)
    return stored, reader.faults


def _census_name(index: int) -> str:
    return f"{SCANNED}/{index:06}"


def read_census(scratch: Folder, units: int) -> Census:
    """Read and merge the units' censuses. In the graph, a runner would hold all their samples at once."""
    census = Census([], {})
    with ThreadPoolExecutor(_READERS) as pool:
        for first in range(0, units, _READERS):
            for content in pool.map(scratch.read, map(_census_name, range(first, min(first + _READERS, units)))):
                with np.load(io.BytesIO(content)) as stored:
                    census.units.append(_SCANNED_UNIT.validate_json(stored["split"].tobytes()))
                    for side in (key.split()[0] for key in stored if key.endswith(" hashes")):
                        lowest = LowestHashes(stored[f"{side} hashes"], stored[f"{side} totals"])
                        census.lowest[side] = census.lowest.get(side, LowestHashes()).merge(lowest)
    return census


def pairable_bytes(pieces: Pieces, rules: PairRules | None) -> int:
    """Return the bytes in pieces that can give a true pair: several sentences, or one so long that it will be cut."""
    if not rules:
        return 0
    sizes = pieces.table["bytes"]
    several = have_several_sentences(pieces.text, offsets_of(sizes), rules.split_sentences)
    return int(sizes[several | (sizes > _BYTES_A_TOKEN * rules.max_seq_length)].sum())


class _ChunkWriter:
    """Stores pieces in chunks. A compressed file or a huge document may fill many, to be tokenized in parallel."""

    def __init__(
        self, settings: ScanSettings, scratch: Folder, prefix: str, size: int, open_chunk: contextlib.ExitStack
    ) -> None:
        self._settings, self._scratch, self._prefix, self._size = settings, scratch, prefix, size
        self._open_chunk = open_chunk
        self._file: BinaryIO | None = None
        self._tables: list[Array] = []
        self._weight = 0
        self._first_open = 0  # The first chunk that waits for the open document's hash.
        self.chunks: list[Chunk] = []
        self.tally = Tally()
        self.documents = self.groups = LowestHashes()

    def add(self, pieces: Pieces) -> None:
        weight = len(pieces.text) + PIECE_OVERHEAD * len(pieces.table)
        if self._weight + weight > 1.25 * self._size:  # With slack, so that a usual unit is one chunk.
            self.flush()
        self.tally += Tally(lines=pieces.lines, pairable_bytes=pairable_bytes(pieces, self._settings.pairs))
        if weight:
            self._file = self._file or self._open_chunk.enter_context(self._scratch.writer(self._name))
            self._file.write(pieces.text.data)
            self._tables.append(pieces.table)
            self._weight += weight

    @property
    def _name(self) -> str:
        return f"{self._prefix}-{len(self.chunks):05}"

    def flush(self) -> None:
        if not self._file:
            return
        self._file.write((table := np.concatenate(self._tables)).tobytes())
        self._open_chunk.close()
        self._file, self._tables, self._weight = None, [], 0

        finished = table[table["last"]]
        if len(finished):
            for index in range(self._first_open, len(self.chunks)):
                self.chunks[index] = dataclasses.replace(
                    self.chunks[index], open_document_hash=int(finished["hash"][0])
                )
            self._first_open = len(self.chunks)
        size = int(table["bytes"].sum())
        self.chunks.append(Chunk(self._name, len(table), size))
        powers = np.uint64(_DIGEST_BASE) ** np.arange(len(finished), dtype=np.uint64)
        digest, sizes = int(((finished["hash"] ^ finished["group"]) * powers).sum()), finished["document_bytes"]
        self.tally += Tally(len(finished), len(table), 0, size, digest, 0, int(sizes.max(initial=0)))
        self.documents = self.documents.merge(LowestHashes.of(finished["hash"], sizes))
        if self._settings.is_grouped:
            self.groups = self.groups.merge(LowestHashes.of(finished["group"], sizes))


def read_chunk(scratch: Folder, chunk: Chunk) -> Iterator[tuple[Array, Array, Array]]:
    """Yield a chunk's text, its pieces and their whole documents' hashes, in slices that bound the memory."""
    with scratch.open(chunk.name) as file:
        file.seek(chunk.bytes)
        table = np.frombuffer(file.read(), PIECE)
        hashes = np.append(table["hash"][table["last"]], np.uint64(chunk.open_document_hash))
        hashes = hashes[np.cumsum(table["last"]) - table["last"]]
        weights = offsets_of(table["bytes"] + PIECE_OVERHEAD)[:-1]
        file.seek(0)
        for first, last in itertools.pairwise([*np.unique(weights // _SLICE_BYTES, return_index=True)[1], len(table)]):
            text = np.empty(table["bytes"][first:last].sum(), np.uint8)
            file.readinto(text)  # type: ignore[attr-defined]
            yield text, table[first:last], hashes[first:last]
