"""Writing columns of unsigned integers, and lists of them, as Parquet.

Arrow's writer works out a list's levels one element at a time, which costs more than tokenizing. Here they come from
the offsets. Each column of a row group is one page. Field numbers and codes are those of the format's parquet.thrift.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from maskmill.arrays import Array, lengths_of, offsets_of
from maskmill.examples import Examples
from maskmill.shards import thrift
from maskmill.shards.thrift import Int8, Int64, Struct

_MAGIC = b"PAR1"
_INT32, _ZSTD = 1, 6
_REQUIRED, _REPEATED = 0, 2
_LIST, _UNSIGNED = 3, {8: 11, 16: 12, 32: 13}
_DATA_PAGE, _DICTIONARY_PAGE = 0, 2
_PLAIN, _RLE, _RLE_DICTIONARY, _BYTE_STREAM_SPLIT = 0, 3, 8, 9
_ZERO_AND_ONE = np.array([0, 1], "<i4").tobytes()


class Column(NamedTuple):
    name: str
    bits: int  # 16 or 32; or 1 for flags, which readers see as uint8.
    is_list: bool


def write_parquet(file: BinaryIO, columns: Sequence[Column], blocks: Iterable[Examples]) -> None:
    """Each block becomes a row group."""
    file.write(_MAGIC)
    groups = [_write_row_group(file, columns, block) for block in blocks]
    root = {4: "schema", 5: len(columns)}
    footer = thrift.encode(
        {
            1: 2,
            2: [root, *(element for column in columns for element in _schema_elements(column))],
            3: Int64(sum(group[3] for group in groups)),
            4: groups,
            6: "maskmill version 1",  # Of this writer, so that a release alone changes no checksum.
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
    chunks = [_write_chunk(file, column, block) for column in columns]
    return {
        1: [{2: Int64(0), 3: chunk} for chunk in chunks],
        2: Int64(sum(chunk[6] for chunk in chunks)),
        3: Int64(len(block)),
    }


def _write_chunk(file: BinaryIO, column: Column, block: Examples) -> Struct:
    """Returns its ColumnMetaData."""
    values, start, is_flag = getattr(block, column.name), file.tell(), column.bits == 1
    if len(values) and int(values.view(np.uint32).max()) >> column.bits:
        raise ValueError(f"{column.name} has a value that does not fit in {column.bits} bits")
    count, levels = _levels(block.offsets(column.name)) if column.is_list else (len(values), b"")
    if is_flag:
        size = _write_page(file, _DICTIONARY_PAGE, _ZERO_AND_ONE, {7: {1: 2, 2: _PLAIN}})
        index_width = b"\x01"
        encoding, page = _RLE_DICTIONARY, memoryview(levels + index_width + _bit_packed(values.astype(bool)))
    else:
        size, encoding, page = 0, _BYTE_STREAM_SPLIT, _with_byte_planes(levels, values, column.bits // 8)
    data_start = file.tell()
    size += _write_page(file, _DATA_PAGE, page, {5: {1: count, 2: encoding, 3: _RLE, 4: _RLE}})
    return {
        1: _INT32,
        2: [_PLAIN, _RLE, encoding] if is_flag else [_RLE, encoding],
        3: _path(column),
        4: _ZSTD,
        5: Int64(count),
        6: Int64(size),
        7: Int64(file.tell() - start),
        9: Int64(data_start),
        **({11: Int64(start)} if is_flag else {}),
    }


def _write_page(file: BinaryIO, kind: int, page: bytes | memoryview, own_header: Struct) -> int:
    """Returns what it would take without compression."""
    compressed = pa.Codec("zstd", compression_level=1).compress(page)
    checksum = int.from_bytes(zlib.crc32(compressed).to_bytes(4), signed=True)
    header = thrift.encode({1: kind, 2: len(page), 3: len(compressed), 4: checksum, **own_header})
    file.write(header)
    file.write(compressed)
    return len(header) + len(page)


def _levels(offsets: Array) -> tuple[int, bytes]:
    """The number of slots, and their repetition and definition levels. An empty list takes one slot."""
    lengths = lengths_of(offsets)
    slots = offsets_of(np.maximum(lengths, 1))
    continues_row, has_value = np.ones((2, slots[-1]), bool)
    continues_row[slots[:-1]] = False
    has_value[slots[:-1][lengths == 0]] = False
    runs = map(_bit_packed, (continues_row, has_value))
    return int(slots[-1]), b"".join(len(run).to_bytes(4, "little") + run for run in runs)


def _bit_packed(flags: Array) -> bytes:
    packed = np.packbits(flags, bitorder="little").tobytes()
    return bytes(thrift.varint(len(packed) << 1 | 1)) + packed


def _with_byte_planes(levels: bytes, values: Array, width: int) -> memoryview:
    """Splitting ids into byte planes leaves zstd a run of zeros and two small alphabets."""
    page = np.zeros(len(levels) + 4 * len(values), np.uint8)
    page[: len(levels)] = np.frombuffer(levels, np.uint8)
    for index, plane in enumerate(page[len(levels) :].reshape(4, -1)[:width]):
        np.right_shift(values, 8 * index, out=plane, casting="unsafe")
    return page.data
