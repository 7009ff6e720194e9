"""Writing columns of unsigned integers, and lists of them, as Parquet.

Arrow's writer works out a list's levels one element at a time, which costs more than tokenizing. Here they come from
the offsets. Each column of a row group is a dictionary and one page of data. Field numbers and codes are those of the
format's parquet.thrift.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from maskmill.data.examples import TOKEN_COLUMNS, Examples
from maskmill.data.shards.parquet import thrift
from maskmill.data.shards.parquet.pages import encode_pages
from maskmill.data.shards.parquet.thrift import Int8, Int64, Struct

_MAGIC = b"PAR1"
_INT32, _ZSTD = 1, 6
_REQUIRED, _REPEATED = 0, 2
_LIST, _UNSIGNED = 3, {8: 11, 16: 12, 32: 13}
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PLAIN, _RLE, _RLE_DICTIONARY = 0, 3, 8


class Column(NamedTuple):
    name: str
    bits: int  # 16 or 32; or 1 for flags, which readers see as uint8.
    is_list: bool


def write_parquet(file: BinaryIO, columns: Sequence[Column], blocks: Iterable[Examples]) -> None:
    """Write a whole file, in which each block is a row group."""
    file.write(_MAGIC)
    groups = [_write_row_group(file, columns, block) for block in blocks]
    root = {4: "schema", 5: len(columns)}
    footer = thrift.encode(
        {
            1: 2,
            2: [root, *(element for column in columns for element in _schema_elements(column))],
            3: Int64(sum(group[3] for group in groups)),
            4: groups,
            6: "maskmill version 2",  # This writer's own version, so that a release alone changes no checksum.
        }
    )
    file.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _schema_elements(column: Column) -> list[Struct]:
    bits = max(column.bits, 8)
    value = {1: _INT32, 3: _REQUIRED, 4: _path(column)[-1], 6: _UNSIGNED[bits], 10: {10: {1: Int8(bits), 2: False}}}
    if not column.is_list:
        return [value]
    return [{3: _REQUIRED, 4: column.name, 5: 1, 6: _LIST, 10: {3: {}}}, {3: _REPEATED, 4: "list", 5: 1}, value]


def _path(column: Column) -> list[str]:
    return [column.name, "list", "element"] if column.is_list else [column.name]


def _write_row_group(file: BinaryIO, columns: Sequence[Column], block: Examples) -> Struct:
    """Write a block's columns, and return its RowGroup for the footer."""
    start, content = file.tell(), bytearray()
    chunks = [_add_chunk(content, start, column, block) for column in columns]
    file.write(content)
    return {
        1: [{2: Int64(0), 3: chunk} for chunk in chunks],
        2: Int64(sum(chunk[6] for chunk in chunks)),
        3: Int64(len(block)),
    }


def _add_chunk(content: bytearray, group_start: int, column: Column, block: Examples) -> Struct:
    """Add one column's pages to a row group's `content`, and return its ColumnMetaData for the footer."""
    offsets = block.offsets(column.name) if column.is_list else None
    pages = encode_pages(getattr(block, column.name), offsets, column.bits, has_repeats=column.name in TOKEN_COLUMNS)
    start = len(content)
    size = _add_page(content, _DICTIONARY_PAGE, pages.dictionary.tobytes(), {7: {1: len(pages.dictionary), 2: _PLAIN}})
    data_start = len(content)
    size += _add_page(content, _DATA_PAGE, pages.data, {5: {1: pages.slots, 2: _RLE_DICTIONARY, 3: _RLE, 4: _RLE}})
    return {
        1: _INT32,
        2: [_PLAIN, _RLE, _RLE_DICTIONARY],
        3: _path(column),
        4: _ZSTD,
        5: Int64(pages.slots),
        6: Int64(size),
        7: Int64(len(content) - start),
        9: Int64(group_start + data_start),
        11: Int64(group_start + start),
    }


def _add_page(content: bytearray, kind: int, page: bytes | memoryview, own_header: Struct) -> int:
    """Add a compressed page with its header to `content`, and return the size that they have uncompressed."""
    compressed = pa.Codec("zstd", compression_level=1).compress(page)
    checksum = int.from_bytes(zlib.crc32(compressed).to_bytes(4), signed=True)
    header = thrift.encode({1: kind, 2: len(page), 3: len(compressed), 4: checksum, **own_header})
    content += header
    content += compressed
    return len(header) + len(page)
