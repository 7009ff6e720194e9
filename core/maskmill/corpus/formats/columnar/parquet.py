"""Parquet, a few rows at a time."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from maskmill.corpus.faults import RECORD_LIMIT, too_large
from maskmill.corpus.formats.base import CorpusFile, Format, Glimpse, Request, WholeRecords
from maskmill.corpus.formats.choices import Choice
from maskmill.corpus.formats.columnar.columns import (
    USUAL_BATCH_BYTES,
    Wanted,
    first_values,
    flat,
    is_text,
    noting_damage,
    records_of,
    sizes_of,
)
from maskmill.corpus.records import Records

_MOST_BATCH_BYTES, _MOST_BATCH_ROWS = 32 << 20, 1024
_FEW_ROWS = 16  # Where a value may repeat the one before it, and nothing tells how long that is.


class Parquet(Format):
    title = "Parquet"
    suffixes = (".parquet",)
    magic = (b"PAR1\x15",)
    jumps = divides_itself = has_records = has_fields = True

    def glimpse(self, file: CorpusFile, so_far: Choice) -> Glimpse:
        """Return the columns. Values are read only if the names leave the choice open, as some may be huge."""
        samples: dict[str, list[Any]] = {}
        with noting_damage(file):
            table = _Table(file)
            if filled := [index for index, group in enumerate(table.groups) if group.num_rows]:
                samples = {field.name: ["?"] if is_text(field.type) else [] for field in table.fields}
            texts = [name for name, values in samples.items() if values]
            if not file.settings.text_field and "text" not in samples and len(texts) > 1:
                samples |= {name: first_values(next(table.batches(filled[0], [name]))[name]) for name in texts}
        return Glimpse(samples)

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        """Read the row groups that start in the owned bytes. A damaged one costs only its own rows."""
        size, table = file.raw.seek(0, 2), None
        with noting_damage(file, lost_bytes=len(request.owned), counts=request.owned.start == 0):
            table = _Table(file)
        if not table or not (total := sum(group.num_rows for group in table.groups)):
            return
        wanted = Wanted.of(file, table.fields.names, request)
        end = 0
        for index, group in enumerate(table.groups):
            row, end = end, end + group.num_rows
            if row * size // total not in request.owned:
                continue
            with noting_damage(file, counts=False):
                for columns in table.batches(index, wanted.names):
                    yield from records_of(file, row, columns, wanted)
                    row += len(columns[wanted.text])
                    request.reach(row * size // total)
            file.faults.lose_records(end - row, f"row group {index + 1:,} is damaged")

    def whole_records(self, file: CorpusFile, likely_fields: Collection[str]) -> WholeRecords:
        rows = []
        with noting_damage(file):
            rows = flat(pq.ParquetFile(file.raw, page_checksum_verification=True).read()).to_pylist()
        return WholeRecords([(f"row {number:,}", row) for number, row in enumerate(rows, 1)], self.title)


class _Table:
    def __init__(self, file: CorpusFile) -> None:
        self._file = file
        self._source = self._open()
        self.groups = [self._source.metadata.row_group(index) for index in range(self._source.num_row_groups)]
        self.fields = flat(self._source.schema_arrow.empty_table()).schema

    def _open(self, **options: Any) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._file.raw, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True, **options
        )

    def batches(self, index: int, names: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        """Yield a row group's columns in batches that are bounded however well the file compresses them."""
        group, names = self.groups[index], list(dict.fromkeys(names))
        prefixes = tuple(f"{name}." for name in names)
        chunks = [group.column(at) for at in range(group.num_columns)]
        chunks = [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]
        if not group.num_rows:
            return
        row_bytes = sum(chunk.total_uncompressed_size + 4 * chunk.num_values for chunk in chunks) // group.num_rows
        if row_bytes > RECORD_LIMIT + (1 << 16):
            raise too_large(f"{self._file.name}, row group {index + 1:,}")
        rows = min(USUAL_BATCH_BYTES // (row_bytes + 1), _MOST_BATCH_ROWS)
        # A value from a dictionary may be repeated without end. So a small chunk is read whole and stays coded, as do
        # lists, until its values' sizes are known. A large one is read in batches that its longest value allows.
        if sum(chunk.total_uncompressed_size for chunk in chunks) <= _MOST_BATCH_BYTES and all(map(_is_coded, chunks)):
            coded, rows = [chunk.path_in_schema for chunk in chunks], _MOST_BATCH_BYTES // (row_bytes + 1)
        else:
            coded = [
                chunk.path_in_schema for chunk in chunks if chunk.num_values > group.num_rows and _is_coded(chunk)
            ]
            for chunk in chunks:
                rows = self._safe_rows(index, chunk, rows)
        source = self._open(metadata=self._source.metadata, read_dictionary=coded) if coded else self._source
        for batch in source.iter_batches(max(1, rows), [index], names, use_threads=False):
            table = flat(pa.Table.from_batches([batch]))
            yield {name: table[name].combine_chunks() for name in names}

    def _safe_rows(self, index: int, chunk: Any, rows: int) -> int:
        """Lower a batch's rows to what fits in memory if each of them is the chunk's longest value."""
        if "BYTE_ARRAY" not in chunk.physical_type or rows * chunk.total_uncompressed_size <= _MOST_BATCH_BYTES:
            return rows
        if "DELTA_BYTE_ARRAY" in chunk.encodings or chunk.physical_type != "BYTE_ARRAY":
            return min(rows, _FEW_ROWS)
        if not _is_coded(chunk) or chunk.num_values > self.groups[index].num_rows:
            return rows
        coded = self._open(metadata=self._source.metadata, read_dictionary=[chunk.path_in_schema])
        first = next(coded.iter_batches(1, [index], [chunk.path_in_schema], use_threads=False))
        column = flat(pa.Table.from_batches([first])).column(0).chunk(0)
        if not pa.types.is_dictionary(column.type):
            return rows
        return min(rows, _MOST_BATCH_BYTES // int(sizes_of(column.dictionary).max(initial=1)))


def _is_coded(chunk: Any) -> bool:
    has_deltas = any(name.startswith("DELTA") for name in chunk.encodings)
    return bool(chunk.has_dictionary_page) and not has_deltas and chunk.physical_type != "FIXED_LEN_BYTE_ARRAY"
