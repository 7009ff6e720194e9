"""Parquet shards: unpadded lists under BERT's column names, one row group a block."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from maskmill.arrays import Array
from maskmill.examples import Examples
from maskmill.manifest import Layout
from maskmill.storage import Folder

FEATURES = ["input_ids", "segment_ids", "masked_lm_positions", "masked_lm_ids", "next_sentence_labels"]


def _schema(vocab_size: int) -> pa.Schema:
    def list_of(kind: pa.DataType) -> pa.DataType:
        return pa.list_(pa.field("element", kind, nullable=False))

    ids = list_of(pa.uint16() if vocab_size <= 1 << 16 else pa.uint32())
    kinds = [ids, list_of(pa.uint8()), list_of(pa.uint16()), ids, pa.uint8()]
    return pa.schema([pa.field(name, kind, nullable=False) for name, kind in zip(FEATURES, kinds, strict=True)])


def _arrow(values: Array, kind: pa.DataType) -> pa.Array:
    """`pa.array` would import pandas, if it is installed, to look at its argument."""
    narrow = values.astype(str(kind), copy=False)
    return pa.Array.from_buffers(kind, len(narrow), [None, pa.py_buffer(narrow)])


def write(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> None:
    schema = _schema(vocab_size)
    with (
        folder.writer(path) as file,
        pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=False,
            # Splitting ids into byte planes leaves zstd a run of zeros and two small alphabets.
            column_encoding={f"{name}.list.element": "BYTE_STREAM_SPLIT" for name in FEATURES[:4]},
            write_statistics=False,
            write_page_checksum=True,
            write_batch_size=1 << 14,
        ) as writer,
    ):
        for block in blocks:
            columns = []
            for field in schema:
                values = getattr(block, field.name)
                if field.name == "next_sentence_labels":
                    columns.append(_arrow(values, field.type))
                    continue
                offsets = block.mask_offsets if field.name.startswith("masked_lm") else block.token_offsets
                items = _arrow(values, field.type.value_type)
                columns.append(pa.ListArray.from_arrays(_arrow(offsets, pa.int32()), items, type=field.type))
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def read_block(folder: Folder, path: str, layout: Layout, block: int) -> Examples:
    with folder.open(path) as file:
        try:
            table = pq.ParquetFile(file, page_checksum_verification=True).read_row_group(block, use_threads=False)
            ids, segments, positions, labels, classes = (table[name].combine_chunks() for name in FEATURES)
        except (OSError, KeyError, pa.ArrowException) as error:
            raise ValueError(str(error).splitlines()[0].rstrip(".")) from None
    if ids.offsets != segments.offsets or positions.offsets != labels.offsets:
        raise ValueError("its columns disagree in length")
    return Examples(
        token_offsets=np.from_dlpack(ids.offsets).astype(np.int64),
        input_ids=_int32(ids.values),
        segment_ids=_int32(segments.values),
        mask_offsets=np.from_dlpack(positions.offsets).astype(np.int64),
        masked_lm_positions=_int32(positions.values),
        masked_lm_ids=_int32(labels.values),
        next_sentence_labels=_int32(classes),
    )


def _int32(values: pa.Array) -> Array:
    return np.from_dlpack(values).astype(np.int32)
