"""Read: decode a unit of the input once, and store its documents in chunks, with where each came from."""

import datetime
import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from maskmill.corpus.faults import RECORD_LIMIT, Losses
from maskmill.errors import InputError
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.phrases import Phrase
from maskmill.specs.cleaning import SOURCE_FILE, SOURCE_ROW, TEXT
from maskmill_pipeline.cleaning.stages.cleaning import (
    CHUNKS,
    Cleaning,
    column_of,
    numbered,
    numbers_in,
    put_batch,
    validity_of,
)
from maskmill_pipeline.cleaning.texts import Texts
from maskmill_pipeline.corpus.files import Span, WorkUnit
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.stages.folders import SCANNED
from maskmill_pipeline.stages.scan import read_sound_files

_DOCUMENT_OVERHEAD = 256  # What a document costs in memory beside its text, so that tiny ones are bounded too.
_SLACK = 1.25  # So that a usual unit is one chunk.
MEMBER_MARK = "::"  # Between an archive's path and its member's.


@dataclass(frozen=True)
class Chunk:
    """A scratch file of whole documents. It becomes one file of the output."""

    name: str
    documents: int
    bytes: int
    digest: str
    of_first_span: int  # How many of its documents are from its unit's first span, which may start inside a file.


@dataclass(frozen=True)
class ReadUnit:
    """What Read found in one unit of work."""

    source: int
    chunks: list[Chunk]
    lines: int
    rows: int  # Those in its last span, whose file the next unit may go on with.
    field_types: list[set[str]]  # For each kept field, Arrow's names of the types of its values.
    skipped: Counter[str]
    losses: Losses
    is_cut_short: bool  # As only a dry run's can be.


_READ_UNIT = TypeAdapter(ReadUnit)


def read_unit(cleaning: Cleaning, number: int, unit: WorkUnit, advance: Callable[[int], None]) -> None:
    """Store a unit's chunks and then its census. A unit that has a census is done, and is not read again."""
    scratch, purpose = cleaning.folders.scratch, Purpose(keep_layout=True, kept_fields=cleaning.kept_fields)
    if scratch.exists(name := numbered(SCANNED, number)):
        advance(sum(span.end - span.start for span in unit.spans))
        return

    def store(reader: Reader, spans: Sequence[Span], advance: Callable[[int], None]) -> _ChunkWriter:
        writer = _ChunkWriter(cleaning, unit, numbered(CHUNKS, number))
        for span in itertools.takewhile(lambda _: not writer.is_full, spans):
            writer.add_span(reader, span, advance)
        writer.finish()
        return writer

    writer, faults = read_sound_files(lambda: Reader(cleaning.corpus, unit.choice, purpose), unit, store, advance)
    found = ReadUnit(
        unit.source,
        writer.chunks,
        writer.lines,
        writer.rows,
        writer.types,
        +faults.counts,
        faults.losses,
        writer.is_full,
    )
    scratch.put(name, _READ_UNIT.dump_json(found))


def read_censuses(cleaning: Cleaning) -> list[ReadUnit]:
    with ThreadPoolExecutor(16) as pool:
        names = (numbered(SCANNED, number) for number in range(cleaning.units))
        return [_READ_UNIT.validate_json(content) for content in pool.map(cleaning.folders.scratch.read, names)]


class _ChunkWriter:
    """Cuts a unit's documents into chunks. Where it cuts depends on the documents alone, and not on their batches."""

    def __init__(self, cleaning: Cleaning, unit: WorkUnit, prefix: str) -> None:
        self._cleaning, self._unit, self._prefix = cleaning, unit, prefix
        self._batches: list[pa.RecordBatch] = []
        self._weights: list[Array] = []
        self._weight = self._of_first_span = self._bytes = 0
        self.chunks: list[Chunk] = []
        self.types: list[set[str]] = [set() for _ in cleaning.kept_fields]
        self.lines = self.rows = 0

    @property
    def is_full(self) -> bool:
        return self._cleaning.sample_bytes is not None and self._bytes > self._cleaning.sample_bytes

    def add_span(self, reader: Reader, span: Span, advance: Callable[[int], None]) -> None:
        for batch in self._batches_of(reader, span, advance):
            sizes = [
                Texts.of_column(column).sizes for column in batch.columns if pa.types.is_large_string(column.type)
            ]
            self._batches.append(batch)
            self._weights.append(np.sum(sizes, axis=0) + _DOCUMENT_OVERHEAD)
            self._weight += int(self._weights[-1].sum())
            self._bytes += int(sizes[0].sum())
            self._of_first_span += len(batch) if span == self._unit.spans[0] else 0
            while self._weight > _SLACK * self._cleaning.unit_size:
                self._store(most_weight=self._cleaning.unit_size)
            if self.is_full:
                break
        self.rows = reader.rows_passed

    def finish(self) -> None:
        if self._weight:
            self._store(most_weight=self._weight)

    def _batches_of(self, reader: Reader, span: Span, advance: Callable[[int], None]) -> Iterator[pa.RecordBatch]:
        path, begun = span.path, list[Array]()
        if not Path(self._cleaning.corpus.inputs[self._unit.source]).expanduser().is_absolute():
            path = path.removeprefix(f"{self._cleaning.working_folder}/")
        for pieces in reader.read(span, advance):
            self.lines += pieces.lines
            if pieces.table["document_bytes"].max(initial=0) > RECORD_LIMIT + 1:
                raise _too_long(span.path)
            begun.append(pieces.text)
            if not len(last := np.flatnonzero(pieces.table["last"])):
                continue
            data, sizes = np.concatenate(begun) if len(begun) > 1 else begun[0], pieces.table["document_bytes"][last]
            offsets, origins = offsets_of(sizes), pieces.origins
            begun = [data[offsets[-1] :]] if len(data) > offsets[-1] else []
            assert origins
            source = MEMBER_MARK.join(filter(None, [path, origins.member])).encode(errors="backslashreplace")
            columns = {
                TEXT: Texts.of_ranges(data, offsets[:-1], sizes - (data[offsets[1:] - 1] == LF)).column(),
                SOURCE_FILE: Texts(
                    np.frombuffer(source * len(last), np.uint8), np.arange(len(last) + 1) * len(source)
                ).column(),
                SOURCE_ROW: column_of(origins.rows[last] + 1),
            }
            for name, types in zip(self._cleaning.kept_fields, self.types, strict=True):
                columns[name] = _field_column([origins.values[name][row] for row in last.tolist()], types)
            yield pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _store(self, most_weight: int) -> None:
        whole, weights = pa.concat_batches(self._batches), np.concatenate(self._weights)
        count = max(1, int(np.searchsorted(np.cumsum(weights), most_weight, "right")))
        batch, name = whole[:count], f"{self._prefix}-{len(self.chunks):05}"
        put_batch(self._cleaning.folders.scratch, name, batch)

        digest = hashlib.sha256()
        for column in batch.columns:
            is_text = pa.types.is_large_string(column.type)
            digest.update((Texts.of_column(column).hashes() if is_text else numbers_in(column)).data)
        of_first_span, size = min(count, self._of_first_span), len(Texts.of_column(batch[TEXT]).own_data)
        self.chunks.append(Chunk(name, count, size, digest.hexdigest(), of_first_span))
        self._batches, self._weights, self._weight = [whole[count:]], [weights[count:]], int(weights[count:].sum())
        self._of_first_span -= of_first_span


def _too_long(path: str) -> InputError:
    return InputError(
        f"{path}: a document is over the limit of {RECORD_LIMIT >> 20} MiB.",
        Phrase("If each line is a document, pass {documents}.", documents="line")
        + Phrase(" To have long ones cut, pass {documents}.", documents="piece"),
    )


def _field_column(values: Sequence[Any], types: set[str]) -> pa.Array:
    """Return a field's values as text, and note their types. Only Plan knows whether all files agree on one."""
    typed = [_as_text(value) for value in values]
    types.update(kind for _, kind in typed if kind)
    texts, validity = Texts.of_strings([text for text, _ in typed]), np.array([bool(kind) for _, kind in typed])
    return pa.Array.from_buffers(
        pa.large_string(), len(values), [validity_of(validity), *texts.column().buffers()[1:]]
    )


def _as_text(value: Any) -> tuple[str, str | None]:
    if value is None or value != value:  # pandas writes an empty value as NaN.
        return "", None
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 1 << 63):
        return str(value), {bool: "bool", int: "int64", float: "double"}[type(value)]
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str), "string"
    return value.isoformat() if isinstance(value, datetime.date) else str(value), "string"
