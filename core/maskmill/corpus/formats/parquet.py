"""Parquet, a few rows at a time. Text goes from Arrow's buffers to the kernels without becoming Python strings."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from maskmill.corpus.faults import RECORD_LIMIT, BrokenRecordError, too_large
from maskmill.corpus.formats.base import CorpusFile, Format, Glimpse, Request, WholeRecords
from maskmill.corpus.formats.choices import Choice
from maskmill.corpus.formats.fields import SAMPLE_RECORDS, chosen_field, required_field
from maskmill.corpus.records import Record, Records, batched, group_of, text_of
from maskmill.errors import InputError
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase

_USUAL_BATCH_BYTES, _MOST_BATCH_BYTES, _MOST_BATCH_ROWS = 1 << 20, 32 << 20, 1024
_FEW_ROWS = 16  # Where a value may repeat the one before it, and nothing tells how long that is.


class Parquet(Format):
    title = "Parquet"
    suffixes = (".parquet",)
    magic = b"PAR1\x15"
    has_fields = True

    def is_divisible(self, file: CorpusFile) -> bool:
        return True

    def glimpse(self, file: CorpusFile, so_far: Choice) -> Glimpse:
        """Return the columns. Values are read only if the names leave the choice open, as some may be huge."""
        samples: dict[str, list[Any]] = {}
        with _noting_damage(file):
            table = _Table(file)
            if filled := [index for index, group in enumerate(table.groups) if group.num_rows]:
                samples = {field.name: ["?"] if _is_text(field.type) else [] for field in table.fields}
            texts = [name for name, values in samples.items() if values]
            if not file.settings.text_field and "text" not in samples and len(texts) > 1:
                samples |= {name: _first_values(table, filled[0], name) for name in texts}
        return Glimpse(samples)

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        """Read the row groups that start in the owned bytes. A damaged one costs only its own rows."""
        size, table = file.raw.seek(0, 2), None
        with _noting_damage(file, lost_bytes=len(request.owned), counts=request.owned.start == 0):
            table = _Table(file)
        if not table or not (total := sum(group.num_rows for group in table.groups)):
            return
        names = [field.name for field in table.fields]
        text = chosen_field(file.name, names, request.choice.text_fields)
        group_field = request.group_field and required_field(file.name, names, request.group_field, "split_by")
        end = 0
        for index, group in enumerate(table.groups):
            row, end = end, end + group.num_rows
            if row * size // total not in request.owned:
                continue
            with _noting_damage(file, counts=False):
                for columns in table.batches(index, [text, group_field or text]):
                    yield from _records(file, row, columns, text, group_field)
                    row += len(columns[text])
                    request.reach(row * size // total)
            file.faults.lose_records(end - row, f"row group {index + 1:,} is damaged")

    def whole_records(self, file: CorpusFile, likely_fields: Collection[str]) -> WholeRecords:
        rows = []
        with _noting_damage(file):
            rows = _flat(pq.ParquetFile(file.raw, page_checksum_verification=True).read()).to_pylist()
        return WholeRecords([(f"row {number:,}", row) for number, row in enumerate(rows, 1)], self.title)


@contextlib.contextmanager
def _noting_damage(file: CorpusFile, lost_bytes: int = 0, counts: bool = False) -> Iterator[None]:
    """Stop at Arrow's errors, or when skipping count `lost_bytes`, and with `counts` the file too."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):  # The machine's fault, not the file's.
            raise
        cause = f"is damaged or cut off ({str(error).splitlines()[0].rstrip('.')})"
        if not file.faults.skip:
            raise InputError(
                f"{file.name} {cause}.",
                Phrase(
                    "Copy or download it again, or pass {on_error} to leave out what cannot be read.", on_error="skip"
                ),
            ) from None
        file.faults.counts["cut_off_files"] += counts
        file.faults.lose("file bytes", lost_bytes, f"it {cause}")


class _Table:
    def __init__(self, file: CorpusFile) -> None:
        self._file = file
        self._source = self._open()
        self.groups = [self._source.metadata.row_group(index) for index in range(self._source.num_row_groups)]
        self.fields = _flat(self._source.schema_arrow.empty_table()).schema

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
        rows = min(_USUAL_BATCH_BYTES // (row_bytes + 1), _MOST_BATCH_ROWS)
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
            table = _flat(pa.Table.from_batches([batch]))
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
        column = _flat(pa.Table.from_batches([first])).column(0).chunk(0)
        if not pa.types.is_dictionary(column.type):
            return rows
        return min(rows, _MOST_BATCH_BYTES // int(_sizes_of(column.dictionary).max(initial=1)))


def _is_coded(chunk: Any) -> bool:
    has_deltas = any(name.startswith("DELTA") for name in chunk.encodings)
    return bool(chunk.has_dictionary_page) and not has_deltas and chunk.physical_type != "FIXED_LEN_BYTE_ARRAY"


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _is_text(kind.value_type)
    return str(kind) in ("string", "large_string", "string_view")


def _first_values(table: _Table, index: int, name: str) -> list[Any]:
    values: list[Any] = []
    for scalar in next(table.batches(index, [name]))[name][:SAMPLE_RECORDS]:
        with contextlib.suppress(UnicodeDecodeError):
            value = scalar.values[:8].to_pylist() if getattr(scalar, "values", None) else scalar.as_py()
            values.append(value[:400] if isinstance(value, str) else value)
    return values


def _records(
    file: CorpusFile, first_row: int, columns: dict[str, pa.Array], text: str, group: str | None
) -> Iterator[Records]:
    column = columns[text]
    if pa.types.is_dictionary(column.type) and not group:
        sizes = _sizes_of(column.dictionary)[column.indices.fill_null(0).to_numpy()] if len(column.dictionary) else [0]
        firsts = np.unique(np.cumsum(sizes) // _USUAL_BATCH_BYTES, return_index=True)[1].tolist()
        for first, last in itertools.pairwise([*firsts, len(column)]):
            yield from _records(file, first_row + first, {text: column[first:last].dictionary_decode()}, text, None)
        return
    if str(column.type) not in ("string", "large_string") or group or not _is_valid(column):
        yield from batched(_row_by_row(file, first_row, columns, text, group))
        return
    bounds, data = _offsets_of(column), column.buffers()[2]
    if (oversized := np.flatnonzero(np.diff(bounds) > RECORD_LIMIT)).size:
        raise too_large(f"{file.name}, row {first_row + oversized[0] + 1:,}")
    yield Records(np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), bounds, None)


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _coded_size(scalar: Any) -> int:
    """Return the bytes that a list of coded values stands for, and 0 for any other value."""
    values = getattr(scalar, "values", None)
    if values is None or not pa.types.is_dictionary(values.type):
        return 0
    return int(_sizes_of(values.dictionary)[values.indices.drop_null().to_numpy()].sum())


def _sizes_of(dictionary: pa.Array) -> Array:
    if str(dictionary.type).removeprefix("large_") not in ("string", "binary"):
        return np.zeros(len(dictionary), np.int64)
    return np.diff(_offsets_of(dictionary))


def _offsets_of(column: pa.Array) -> Array:
    width = np.int64 if str(column.type).startswith("large_") else np.int32
    return np.frombuffer(column.buffers()[1], width)[column.offset :][: len(column) + 1].astype(np.int64)


def _row_by_row(
    file: CorpusFile, first_row: int, columns: dict[str, pa.Array], text: str, group: str | None
) -> Iterator[Record]:
    for row, scalar in enumerate(columns[text]):
        place = f"{file.name}, row {first_row + row + 1:,}"
        try:
            if _coded_size(scalar) > RECORD_LIMIT:
                raise too_large(place)
            value = scalar.as_py()
            data = text_of(value.decode() if isinstance(value, bytes) else value, text)
            if len(data) > RECORD_LIMIT:
                raise too_large(place)
            yield data, group_of(columns[group][row].as_py(), group) if group else None
        except BrokenRecordError as error:
            file.faults.broken(place, error)
        except UnicodeDecodeError:
            file.faults.broken(place, "the value is not valid UTF-8")
