"""Parquet shards: unpadded lists under BERT's column names, one row group a block."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from maskmill.arrays import Array
from maskmill.examples import MASK_COLUMNS, TOKEN_COLUMNS, Examples
from maskmill.manifest import Layout
from maskmill.storage import Folder


def features(columns: Sequence[str]) -> list[str]:
    return list(columns)


def _schema(layout: Layout, vocab_size: int) -> pa.Schema:
    id_type = pa.uint16() if vocab_size <= 1 << 16 else pa.uint32()
    value_types = {
        "input_ids": id_type,
        "masked_lm_ids": id_type,
        "masked_lm_positions": pa.uint16(),
        "position_ids": pa.uint16(),
    }
    fields = []
    for name in layout.features:
        kind = value_types.get(name, pa.uint8())
        if name in TOKEN_COLUMNS + MASK_COLUMNS:
            kind = pa.list_(pa.field("element", kind, nullable=False))
        fields.append(pa.field(name, kind, nullable=False))
    return pa.schema(fields)


def _arrow(values: Array, kind: pa.DataType) -> pa.Array:
    """`pa.array` would import pandas, if it is installed, to look at its argument."""
    narrow = values.astype(str(kind), copy=False)
    return pa.Array.from_buffers(kind, len(narrow), [None, pa.py_buffer(narrow)])


def write(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> None:
    schema = _schema(layout, vocab_size)
    with (
        folder.writer(path) as file,
        pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=False,
            # Splitting ids into byte planes leaves zstd a run of zeros and two small alphabets.
            column_encoding={f"{name}.list.element": "BYTE_STREAM_SPLIT" for name in TOKEN_COLUMNS + MASK_COLUMNS},
            write_statistics=False,
            write_page_checksum=True,
            write_batch_size=1 << 14,
        ) as writer,
    ):
        for block in blocks:
            writer.write_batch(pa.RecordBatch.from_arrays([_column(block, field) for field in schema], schema=schema))


def _column(block: Examples, field: pa.Field) -> pa.Array:
    values = block.columns[field.name]
    if not pa.types.is_list(field.type):
        return _arrow(values, field.type)
    offsets = _arrow(block.offsets(field.name), pa.int32())
    return pa.ListArray.from_arrays(offsets, _arrow(values, field.type.value_type), type=field.type)


def read_block(folder: Folder, path: str, layout: Layout, block: int) -> Examples:
    with folder.open(path) as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read_row_group(block, use_threads=False)
            stored = {name: table[name].combine_chunks() for name in layout.features}
        except (OSError, KeyError, pa.ArrowException) as error:
            raise ValueError(str(error).splitlines()[0].rstrip(".")) from None
    offsets = {
        name: np.from_dlpack(column.offsets).astype(np.int64)
        for name, column in stored.items()
        if pa.types.is_list(column.type)
    }
    columns = {
        name: np.from_dlpack(column.values if name in offsets else column).astype(np.int32)
        for name, column in stored.items()
    }
    examples = Examples.of_columns(offsets["input_ids"], offsets.get("masked_lm_ids"), columns)
    if not all(np.array_equal(examples.offsets(name), own) for name, own in offsets.items()):
        raise ValueError("its columns disagree in length")
    return examples
