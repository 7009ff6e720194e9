"""The content of a column's two Parquet pages, before compression: its dictionary, and its levels and indices.

Every reader knows dictionaries. They also give zstd half the bytes of plain 32-bit values, which halves its time.
"""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined, kernel

_MOST_LEVEL_BYTES_A_ROW, _MOST_OTHER_BYTES = 16, 80
_NO_ROWS = np.empty(0, np.int64)
_ZERO_AND_ONE = np.array([0, 1], "<i4")


class Pages(NamedTuple):
    dictionary: Array  # int32: the distinct values.
    data: memoryview  # A list's levels, then each value's index in the dictionary.
    slots: int  # One for each value, and one for each empty list.


def encode_pages(values: Array, offsets: Array | None, bits: int, has_repeats: bool) -> Pages:
    """Encode int32 `values`, which `offsets` divide into lists. With one bit they are flags, and their own indices.

    Where runs of values repeat, as phrases do, each index takes whole bytes so that zstd can find the runs.
    """
    bound = _bitwise_or(values)
    if bound >> bits:
        raise ValueError(f"a value does not fit in {bits} bits")
    dictionary, indices = (_ZERO_AND_ONE, values) if bits == 1 else _dictionary_and_indices(values, bound)
    width = max(1, len(dictionary) - 1).bit_length()
    if has_repeats and 1 < width <= 16:
        width = 8 if width <= 8 else 16
    offsets = _NO_ROWS if offsets is None else offsets
    page = np.empty(_MOST_OTHER_BYTES + _MOST_LEVEL_BYTES_A_ROW * len(offsets) + width * len(values) // 8, np.uint8)
    slots, end = _fill_page(indices, offsets, width, page)
    return Pages(dictionary, page[:end].data, slots)


def _dictionary_and_indices(values: Array, bound: int) -> tuple[Array, Array]:
    """Return the distinct values, and each value's index among them.

    Values are ids or positions, so a table with a place for each up to `bound` takes at most 16 MiB.
    """
    dictionary, indices = np.empty((2, len(values)), np.int32)
    numbers = np.zeros(bound + 1, np.uint16 if bound < 0xFFFF else np.uint32)  # A smaller table stays in the cache.
    return dictionary[: _fill_dictionary(values, numbers, dictionary, indices)], indices


@kernel
def _bitwise_or(values: Array) -> Any:
    """Return a number that none of `values` [count] exceeds, or a negative one if one of them is negative."""
    used_bits = np.int32(0)
    for index in range(len(values)):
        used_bits |= values[index]
    return used_bits


@kernel
def _fill_dictionary(values: Array, numbers: Array, dictionary: Array, indices: Array) -> Any:
    """List the distinct values as they first occur, write each value's index, and return how many are distinct.

    `values`, `dictionary` and `indices` are [count]. `numbers` [largest value + 1] starts as zeros, and gets each
    value's index plus one.
    """
    count: Any = 0
    for at in range(len(values)):
        value = np.uint32(values[at])
        known = numbers[value]
        dictionary[np.uint64(count)] = value  # No branch: it would be mispredicted at every new value.
        count += known == 0
        numbers[value] = number = known if known else count
        indices[at] = number - 1
    return count


@kernel
def _fill_page(indices: Array, offsets: Array, width: int, page: Array) -> tuple[Any, Any]:
    """Write the levels, an index's width in bits, and one run of packed indices. Return the slots and the end.

    `indices` is [count], `offsets` is [rows + 1] or empty for a column that is no list, and `page` is [bytes].
    """
    slots, start = _put_levels(offsets, page) if len(offsets) else (len(indices), 0)
    groups = (len(indices) + 7) // 8  # A run is counted in groups of eight, and zeros fill the last.
    page[start] = width
    start = _put_varint(page, start + 1, groups << 1 | 1)
    packed = page[start:]
    packed[: groups * width] = 0
    if width == 1:
        _pack_flags(indices, packed)
    elif width == 16:
        _pack_byte_pairs(indices, packed)
    else:
        _pack_bits(indices, width, packed)
    return slots, start + groups * width


@inlined
def _put_varint(page: Array, at: Any, number: Any) -> Any:
    """Write a number at `at`, seven bits a byte, and return the next offset."""
    while number > 0x7F:
        page[at] = number & 0x7F | 0x80
        at, number = at + 1, number >> 7
    page[at] = number
    return at + 1


@inlined
def _put_run(page: Array, at: Any, count: Any, level: int) -> Any:
    """Write a run of `count` equal levels at `at`, unless it is empty, and return the next offset."""
    if count <= 0:
        return at
    at = _put_varint(page, at, count << 1)
    page[at] = level
    return at + 1


@inlined
def _put_size(page: Array, start: Any, end: Any) -> None:
    """Write, in the four bytes at `start`, the size of what follows them up to `end`."""
    for byte in range(4):
        page[start + byte] = (end - start - 4) >> 8 * byte


@kernel
def _put_levels(offsets: Array, page: Array) -> tuple[Any, Any]:
    """Write the levels of lists with `offsets` [rows + 1] to `page` [bytes]. Return the slots and the end.

    The first kind of level says whether a slot continues its row, and the second whether it has a value. An empty row
    takes one slot without a value.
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
def _pack_bits(indices: Array, width: int, packed: Array) -> None:
    """Pack `indices` [count] into `packed` [bytes] from its lowest bit up, and overwrite up to eight bytes more.

    The two kernels below do the same faster, for the commonest widths.
    """
    pending: Any = 0
    pending_bits, at = 0, 0
    for index in indices:
        pending |= np.int64(index) << pending_bits
        for byte in range(8):  # The compiler makes one store of these.
            packed[np.uint64(at + byte)] = pending >> 8 * byte
        full_bytes, pending_bits = (pending_bits + width) >> 3, (pending_bits + width) & 7
        pending, at = pending >> 8 * full_bytes, at + full_bytes


@kernel
def _pack_byte_pairs(indices: Array, packed: Array) -> None:
    """Pack `indices` [count] into `packed` [2 * count], low byte first."""
    for at in range(len(indices)):
        packed[np.uint64(2 * at)], packed[np.uint64(2 * at + 1)] = indices[at], indices[at] >> 8


@kernel
def _pack_flags(flags: Array, packed: Array) -> None:
    """Set a bit in `packed` [count / 8, rounded up], which starts as zeros, for each 1 in `flags` [count]."""
    for byte in range(len(flags) // 8):
        for bit in range(8):
            packed[byte] |= flags[8 * byte + bit] << bit
    for index in range(len(flags) // 8 * 8, len(flags)):
        packed[index // 8] |= flags[index] << index % 8
