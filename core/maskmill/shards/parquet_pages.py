"""The content of a Parquet data page, before compression: a list's levels, then the values."""

from typing import Any

import numpy as np

from maskmill.arrays import Array
from maskmill.kernels import inlined, kernel

_MOST_LEVEL_BYTES_A_ROW, _MOST_HEADER_BYTES = 16, 32
_NO_ROWS = np.empty(0, np.int64)


def encode_page(values: Array, offsets: Array | None, bits: int) -> tuple[int, memoryview]:
    """Its count of slots, and its bytes. Flags, with one bit, are indices into a dictionary of 0 and 1."""
    offsets = _NO_ROWS if offsets is None else offsets
    page = np.empty(_MOST_HEADER_BYTES + _MOST_LEVEL_BYTES_A_ROW * len(offsets) + 4 * len(values), np.uint8)
    slots, end = _fill_page(values, offsets, bits, page)
    if end < 0:
        raise ValueError(f"a value does not fit in {bits} bits")
    return slots, page[:end].data


@kernel
def _fill_page(values: Array, offsets: Array, bits: int, page: Array) -> tuple[Any, Any]:
    """Returns the count of slots, and the page's end or -1."""
    slots, start = _put_levels(offsets, page) if len(offsets) else (len(values), 0)
    used_bits = np.int32(0)
    for index in range(len(values)):
        used_bits |= values[index]
    if np.int64(used_bits) >> bits:
        return slots, -1
    return slots, _put_flags(values, page, start) if bits == 1 else _put_planes(values, page, start)


@inlined
def _put_varint(page: Array, at: Any, number: Any) -> Any:
    while number > 0x7F:
        page[at] = number & 0x7F | 0x80
        at, number = at + 1, number >> 7
    page[at] = number
    return at + 1


@inlined
def _put_run(page: Array, at: Any, count: Any, level: int) -> Any:
    if count <= 0:
        return at
    at = _put_varint(page, at, count << 1)
    page[at] = level
    return at + 1


@inlined
def _put_size(page: Array, start: Any, end: Any) -> None:
    """In the four bytes at `start`, that of what follows them."""
    for byte in range(4):
        page[start + byte] = (end - start - 4) >> 8 * byte


@kernel
def _put_levels(offsets: Array, page: Array) -> tuple[Any, Any]:
    """Whether each slot continues its row, then whether it has a value: an empty row takes one that has none.

    Returns the count of slots, and where the levels end.
    """
    at = 4
    for row in range(len(offsets) - 1):
        at = _put_run(page, _put_run(page, at, 1, 0), offsets[row + 1] - offsets[row] - 1, 1)
    _put_size(page, 0, at)
    start, at, described, empty_rows = at, at + 4, 0, 0
    for row in range(len(offsets) - 1):
        if offsets[row] == offsets[row + 1]:
            at = _put_run(page, _put_run(page, at, offsets[row] - described, 1), 1, 0)
            described, empty_rows = offsets[row], empty_rows + 1
    at = _put_run(page, at, offsets[-1] - described, 1)
    _put_size(page, start, at)
    return offsets[-1] + empty_rows, at


@kernel
def _put_planes(values: Array, page: Array, start: Any) -> Any:
    """All lowest bytes, then all second ones, and so on, which leaves zstd two small alphabets and a run of zeros."""
    for byte in range(4):
        plane = page[start + byte * len(values) :]
        for index in range(len(values)):
            plane[index] = values[index] >> 8 * byte
    return start + 4 * len(values)


@kernel
def _put_flags(values: Array, page: Array, start: Any) -> Any:
    """The width of an index, then one run of packed bits."""
    size, page[start] = (len(values) + 7) // 8, 1
    at = _put_varint(page, start + 1, size << 1 | 1)
    packed = page[at : at + size]
    packed[:] = 0
    for byte in range(len(values) // 8):
        for bit in range(8):
            packed[byte] |= values[8 * byte + bit] << bit
    for index in range(len(values) // 8 * 8, len(values)):
        packed[-1] |= values[index] << index % 8
    return at + size
