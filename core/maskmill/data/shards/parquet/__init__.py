"""Parquet shards: unpadded lists under BERT's column names, one row group a block."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from maskmill.data.examples import MASK_COLUMNS, TOKEN_COLUMNS, Examples
from maskmill.data.manifest import Layout
from maskmill.data.shards.parquet.writer import Column, write_parquet
from maskmill.phrases import first_line
from maskmill.storage.folder import Folder


def write(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> None:
    id_bits = 16 if vocab_size <= 1 << 16 else 32
    bits = {"input_ids": id_bits, "masked_lm_ids": id_bits, "masked_lm_positions": 16, "position_ids": 16}
    columns = [Column(name, bits.get(name, 1), name in TOKEN_COLUMNS + MASK_COLUMNS) for name in layout.features]
    with folder.writer(path) as file:
        write_parquet(file, columns, blocks)


def read_block(folder: Folder, path: str, layout: Layout, block: int) -> Examples:
    with folder.open(path) as file:
        try:
            # With pre_buffer, a thread of Arrow's holds our file, and can abort a process that ends meanwhile.
            source = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
            table = source.read_row_group(block, use_threads=False)
            stored = {name: table[name].combine_chunks() for name in layout.features}
        except (OSError, KeyError, pa.ArrowException) as error:
            raise ValueError(first_line(error)) from None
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
