"""TFRecord framing: a length, its checksum, the payload, its checksum. In every kernel, `data` is uint8 [bytes]."""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel, load_uint64

HEADER_BYTES, FOOTER_BYTES = 12, 4


def _crc_tables() -> Array:
    """Return the tables [8, 256] of CRC-32C. Row `k` is the effect of a byte that is followed by `k` more."""
    first = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        first = (first >> 1) ^ (first & 1) * np.uint32(0x82F63B78)
    tables = [first]
    for _ in range(7):
        tables.append((tables[-1] >> 8) ^ first[tables[-1] & 0xFF])
    return np.array(tables)


_TABLES = _crc_tables()


@kernel
def masked_crc(data: Array, start: int, end: int) -> Any:
    """Return the CRC-32C of `data[start:end]`, rotated and offset as TensorFlow stores it."""
    crc: Any = np.uint64(0xFFFFFFFF)
    while start + 8 <= end:
        word = load_uint64(data, start) ^ crc
        crc = np.uint64(0)
        for byte in range(8):
            crc ^= _TABLES[7 - byte, np.uint8(word >> np.uint64(8 * byte))]
        start += 8
    for at in range(start, end):
        crc = (crc >> np.uint64(8)) ^ _TABLES[0, np.uint8(crc ^ data[at])]
    crc = np.int64(crc) ^ 0xFFFFFFFF
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


@kernel
def _put(data: Array, at: int, value: int, size: int) -> None:
    """Write a little-endian number of `size` bytes at `at`."""
    for byte in range(size):
        data[at + byte] = (value >> (8 * byte)) & 0xFF


@kernel
def _get(data: Array, at: int, size: int) -> Any:
    """Return the little-endian number of `size` bytes at `at`."""
    value = np.int64(0)
    for byte in range(size):
        value |= np.int64(data[at + byte]) << (8 * byte)
    return value


@kernel
def frame(data: Array, start: int, end: int) -> None:
    """Write the header before the payload `data[start:end]`, and the footer after it."""
    header = start - HEADER_BYTES
    _put(data, header, end - start, 8)
    _put(data, header + 8, masked_crc(data, header, header + 8), 4)
    _put(data, end, masked_crc(data, start, end), 4)


@kernel
def has_header(data: Array, record: int) -> bool:
    """Return whether a whole header with a valid checksum lies at the offset `record`."""
    return record + HEADER_BYTES <= len(data) and _get(data, record + 8, 4) == masked_crc(data, record, record + 8)


@kernel
def find_records(data: Array, starts: Array) -> tuple[int, bool]:
    """Fill `starts` [most + 1] with records' offsets. Return how many are whole, and whether the next is damaged."""
    for count in range(len(starts) - 1):
        record = starts[count]
        if not has_header(data, record):
            return count, record + HEADER_BYTES <= len(data)
        size = _get(data, record, 8)
        if not 0 <= size <= len(data) - record - HEADER_BYTES - FOOTER_BYTES:
            return count, size < 0
        starts[count + 1] = record + HEADER_BYTES + size + FOOTER_BYTES
    return len(starts) - 1, False


@kernel
def payload_end(data: Array, record: int) -> Any:
    """Return where the payload of the record at this offset ends, or -1 if it is cut off or fails a checksum."""
    start = record + HEADER_BYTES
    if not has_header(data, record):
        return -1
    size = _get(data, record, 8)
    if not 0 <= size <= len(data) - start - FOOTER_BYTES:
        return -1
    return start + size if _get(data, start + size, 4) == masked_crc(data, start, start + size) else -1
