"""Parquet, a few rows at a time. Text goes from Arrow's buffers to the kernels without becoming Python strings."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from maskmill.errors import InputError
from maskmill_pipeline.corpus.faults import RECORD_LIMIT, BrokenRecordError, Faults, too_large
from maskmill_pipeline.corpus.records import SAMPLE_RECORDS, Records, Wanted, batched, group_of, text_of

_BATCH_BYTES, _MOST_BATCH_ROWS = 1 << 20, 1024


def read_parquet(
    file: BinaryIO, owned: range, wanted: Wanted, faults: Faults, reach: Callable[[int], None]
) -> Iterator[Records]:
    """The row groups that start in the `owned` bytes. `reach` is told roughly where in the file reading is."""
    path, size = str(file.name), file.seek(0, 2)
    try:
        source = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        groups = [source.metadata.row_group(index) for index in range(source.num_row_groups)]
        if not (total := sum(group.num_rows for group in groups)):
            return
        text, group_field = wanted.find(path, _samples(path, source, wanted))
        row = 0
        for index, group in enumerate(groups):
            if row * size // total not in owned:
                row += group.num_rows
                continue
            for columns in _batches(path, source, index, [text, group_field or text]):
                yield from _records(path, row, columns, text, group_field, faults)
                row += len(columns[text])
                reach(row * size // total)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        if not faults.skip:
            raise InputError(
                f"{path} is damaged or cut off ({str(error).splitlines()[0].rstrip('.')}). Copy or download it again, "
                "or pass --on-error skip to leave out what cannot be read."
            ) from None
        faults.counts["cut_off_files"] += owned.start == 0


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _is_text(kind.value_type)
    return str(kind) in ("string", "large_string", "string_view")


def _samples(path: str, source: pq.ParquetFile, wanted: Wanted) -> dict[str, list[Any]]:
    """Values are read only if the names leave the choice open, as other columns may be images or vectors."""
    schema = _flat(source.schema_arrow.empty_table()).schema
    samples: dict[str, list[Any]] = {field.name: [""] if _is_text(field.type) else [] for field in schema}
    texts = [name for name, values in samples.items() if values]
    if not wanted.text and "text" not in samples and len(texts) > 1:
        index = next(index for index in range(source.num_row_groups) if source.metadata.row_group(index).num_rows)
        columns = next(_batches(path, source, index, texts))
        samples |= {name: column[:SAMPLE_RECORDS].to_pylist() for name, column in columns.items()}
    return samples


def _batches(path: str, source: pq.ParquetFile, index: int, names: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
    group = source.metadata.row_group(index)
    chunks = (group.column(at) for at in range(group.num_columns))
    size = sum(
        chunk.total_uncompressed_size
        for chunk in chunks
        if f"{chunk.path_in_schema}.".startswith(tuple(f"{name}." for name in names))
    )
    row_bytes = size // max(1, group.num_rows) + 1
    if row_bytes > RECORD_LIMIT + (1 << 16):
        raise too_large(f"{path}, row group {index + 1:,}")
    rows = min(max(1, _BATCH_BYTES // row_bytes), _MOST_BATCH_ROWS)
    for batch in source.iter_batches(rows, [index], list(dict.fromkeys(names)), use_threads=False):
        table = _flat(pa.Table.from_batches([batch]))
        yield {name: table[name].combine_chunks() for name in names}


def _records(
    path: str, first_row: int, columns: dict[str, pa.Array], text: str, group: str | None, faults: Faults
) -> Iterator[Records]:
    column = columns[text]
    if str(column.type) in ("string", "large_string") and not group and _is_valid(column):
        _, offsets, data = column.buffers()
        width = np.int32 if column.type == pa.string() else np.int64
        bounds = np.frombuffer(offsets, width)[column.offset :][: len(column) + 1].astype(np.int64)
        if (oversized := np.flatnonzero(np.diff(bounds) > RECORD_LIMIT)).size:
            raise too_large(f"{path}, row {first_row + oversized[0] + 1:,}")
        yield Records(np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), bounds, None)
    else:
        yield from batched(_row_by_row(path, first_row, columns, text, group, faults))


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _row_by_row(
    path: str, first_row: int, columns: dict[str, pa.Array], text: str, group: str | None, faults: Faults
) -> Iterator[tuple[str, int | None]]:
    for row, scalar in enumerate(columns[text]):
        place = f"{path}, row {first_row + row + 1:,}"
        try:
            value = scalar.as_py()
            value = value.decode() if isinstance(value, bytes) else text_of(value, text)
            if len(value) > RECORD_LIMIT:
                raise too_large(place)
            yield value, group_of(columns[group][row].as_py(), group) if group else None
        except BrokenRecordError as error:
            faults.broken(place, error)
        except UnicodeDecodeError:
            faults.broken(place, "the value is not valid UTF-8")
