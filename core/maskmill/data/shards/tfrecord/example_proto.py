"""`tf.train.Example` records of fixed-length features, to and from matrices, without TensorFlow.

A record is Example{1: Features{1: entry{1: name, 2: Feature{2: FloatList | 3: Int64List}{1: packed values}}}}.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.data.shards.padding import RowError
from maskmill.data.shards.tfrecord.framing import FOOTER_BYTES, HEADER_BYTES, frame, payload_end
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import inlined, kernel

_FIELD_1, _FIELD_2, _FIELD_3 = 0x0A, 0x12, 0x1A  # Tags of length-delimited fields.
_FLOAT_ONE = 0x3F800000
_VALUES, _INT_ONES, _FLOAT_ONES = 0, 1, 2


@dataclass(frozen=True)
class Feature:
    """Ragged rows to be padded with zeros to `width`. Without `values`, each real place holds a one."""

    name: str
    width: int
    offsets: Array
    values: Array | None = None
    is_float: bool = False

    @property
    def kind(self) -> int:
        if self.values is not None:
            return _VALUES
        return _FLOAT_ONES if self.is_float else _INT_ONES


def _name_arrays(names: Sequence[str]) -> tuple[Array, Array]:
    """Return names as kernels take them: their bytes, and offsets [names + 1]."""
    return np.frombuffer("".join(names).encode(), np.uint8), offsets_of(np.array([len(name) for name in names]))


def encode(features: Sequence[Feature]) -> Array:
    """Return one framed record for each row, as uint8. Values must be non-negative int32."""
    columns = [np.empty(0, np.int32) if feature.values is None else feature.values for feature in features]
    bases = offsets_of(np.array([len(column) for column in columns]))
    offsets = np.stack([feature.offsets + base for feature, base in zip(features, bases, strict=False)])
    kinds = np.array([feature.kind for feature in features])
    widths = np.array([feature.width for feature in features])
    names, name_offsets = _name_arrays([feature.name for feature in features])
    row_bytes = 5 * int(widths.sum()) + len(names) + 32 * (len(features) + 1)
    out = np.empty((offsets.shape[1] - 1) * row_bytes, np.uint8)
    sizes = np.empty(len(features), np.int64)
    return out[: _encode_rows(np.concatenate(columns), offsets, kinds, widths, names, name_offsets, sizes, out)]


def decode(data: bytes, widths: Mapping[str, int], most_rows: int) -> dict[str, Array]:
    """Return an int32 [rows, width] matrix for each named feature. A float becomes 1 unless it is zero."""
    columns = offsets_of(np.array(list(widths.values())))
    matrix = np.empty((most_rows, columns[-1]), np.int32)
    rows, end = _decode_rows(np.frombuffer(data, np.uint8), *_name_arrays(list(widths)), columns, matrix)
    if end != len(data):
        raise RowError(rows, "is cut off, fails its checksum or has other features than the manifest")
    return {name: matrix[:rows, columns[i] : columns[i + 1]] for i, name in enumerate(widths)}


def widths_in(payload: bytes) -> dict[str, int]:
    """Return how many numbers each feature of one record has."""
    from maskmill.storage.protobuf_fields import Fields  # Only adoption needs protobuf.

    widths = {}
    try:
        if 1 not in (example := Fields(payload)):
            raise ValueError
        for entry in example.message(1).messages(1):
            floats, integers = (b"".join(entry.message(2).message(kind).values(1, bytes)) for kind in (2, 3))
            widths[entry.content(1).decode()] = len(floats) // 4 + sum(byte < 0x80 for byte in integers)
    except ValueError:
        raise ValueError("its records are not tf.train.Examples") from None
    return widths


@inlined
def _varint_size(value: Any) -> Any:
    return 1 + (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21) + (value >= 1 << 28)


@inlined
def _field_size(size: Any) -> Any:
    """Return the bytes that a field takes, with its tag and its length, if its content takes `size`."""
    return 1 + _varint_size(size) + size


@inlined
def _entry_size(name_size: Any, packed_size: Any) -> Any:
    """Return the bytes in one feature's entry: its name, and its packed values inside three nested fields."""
    return _field_size(name_size) + _field_size(_field_size(_field_size(packed_size)))


@inlined
def _put_varint(out: Array, at: Any, value: Any) -> Any:
    """Write a number at `at`, and return the next offset.

    Up to two bytes past it are overwritten, which saves a branch on the size.
    """
    if value >= 1 << 21:
        out[at], out[at + 1] = value | 0x80, (value >> 7) | 0x80
        at, value = at + 2, value >> 14
    two, three = np.int64(value >= 1 << 7), np.int64(value >= 1 << 14)
    out[np.uint64(at)] = (value & 0x7F) | (two << 7)
    out[np.uint64(at + 1)] = ((value >> 7) & 0x7F) | (three << 7)
    out[np.uint64(at + 2)] = value >> 14
    return at + 1 + two + three


@inlined
def _open_field(out: Array, at: Any, tag: int, size: Any) -> Any:
    """Write a field's tag and size at `at`, and return the offset of its content."""
    out[at] = tag
    return _put_varint(out, at + 1, size)


@kernel
def _put_packed(out: Array, at: Any, values: Array, start: Any, count: Any, kind: Any, size: Any) -> Any:
    """Write `size` bytes to `out` [bytes] at `at`, and return the next offset.

    They are `count` ones, or so many of `values` [all values] from `start` on, and then zeros.
    """
    packed = out[at : at + size]
    packed[:] = 0
    if kind == _INT_ONES:
        packed[:count] = 1
    elif kind == _FLOAT_ONES:
        packed[2 : 4 * count : 4] = (_FLOAT_ONE >> 16) & 0xFF
        packed[3 : 4 * count : 4] = _FLOAT_ONE >> 24
    else:
        position = at
        for value in values[start : start + count]:
            position = _put_varint(out, position, np.int64(value))
    return at + size


@kernel
def _encode_rows(
    values: Array,
    offsets: Array,
    kinds: Array,
    widths: Array,
    names: Array,
    name_offsets: Array,
    sizes: Array,
    out: Array,
) -> Any:
    """Write a framed record for each row to `out` [bytes], and return the bytes written.

    `offsets` [features, rows + 1] point into `values` [all values]. `kinds`, `widths` and the scratch array `sizes`
    are [features]. `name_offsets` [features + 1] point into `names` [bytes].
    """
    at = np.int64(0)
    for row in range(offsets.shape[1] - 1):
        total = 0
        for f in range(len(kinds)):
            size = widths[f] * (4 if kinds[f] == _FLOAT_ONES else 1)
            if kinds[f] == _VALUES:
                real = values[offsets[f, row] : offsets[f, row + 1]]
                for i in range(len(real)):
                    size += _varint_size(real[i]) - 1
            sizes[f] = size
            total += _field_size(_entry_size(name_offsets[f + 1] - name_offsets[f], size))
        start: Any = at + HEADER_BYTES
        at = _open_field(out, start, _FIELD_1, total)
        for f in range(len(kinds)):
            name = names[name_offsets[f] : name_offsets[f + 1]]
            at = _open_field(out, at, _FIELD_1, _entry_size(len(name), sizes[f]))
            at = _open_field(out, at, _FIELD_1, len(name))
            for byte in name:
                out[at] = byte
                at += 1
            at = _open_field(out, at, _FIELD_2, _field_size(_field_size(sizes[f])))
            at = _open_field(out, at, _FIELD_2 if kinds[f] == _FLOAT_ONES else _FIELD_3, _field_size(sizes[f]))
            at = _open_field(out, at, _FIELD_1, sizes[f])
            at = _put_packed(
                out, at, values, offsets[f, row], offsets[f, row + 1] - offsets[f, row], kinds[f], sizes[f]
            )
        frame(out, start, int(at))
        at += FOOTER_BYTES
    return at


@inlined
def _get_varint(data: Array, at: Any, end: Any) -> tuple[Any, Any]:
    """Return the number at `at` and the next offset. It is -1 if it runs past `end` or is no non-negative int32."""
    value = np.int64(0)
    for i in range(min(5, end - at)):
        value |= np.int64(data[at + i] & 0x7F) << (7 * i)
        if data[at + i] < 0x80:
            return (value if value < 1 << 31 else -1), at + i + 1
    return -1, end


@inlined
def _enter_field(data: Array, at: Any, end: Any, tag: Any) -> tuple[Any, Any]:
    """Return the bounds of the content of the field at `at`, if it has this tag.

    Otherwise return (-1, -1). A call that is given those returns them too, so a caller checks only the last.
    """
    if not 0 <= at < end or data[at] != tag:
        return -1, -1
    size, at = _get_varint(data, at + 1, end)
    return (at, at + size) if 0 <= size <= end - at else (-1, -1)


@kernel
def _find_name(name: Array, names: Array, name_offsets: Array) -> int:
    """Return which feature is called `name` [bytes], or -1. `name_offsets` [features + 1] point into `names`."""
    for f in range(len(name_offsets) - 1):
        same = name_offsets[f + 1] - name_offsets[f] == len(name)
        for i in range(len(name)):
            same = same and names[name_offsets[f] + i] == name[i]
        if same:
            return f
    return -1


@kernel
def _get_feature(data: Array, at: Any, end: Any, out: Array) -> bool:
    """Fill `out` [width] from the Feature at `at` in `data` [bytes]. Return whether it has just that many values."""
    at, end = _enter_field(data, at, end, _FIELD_2)
    is_float = 0 <= at < end and data[at] == _FIELD_2
    at, end = _enter_field(data, at, end, _FIELD_2 if is_float else _FIELD_3)
    at, end = _enter_field(data, at, end, _FIELD_1)
    if at < 0 or (is_float and end - at != 4 * len(out)):
        return False
    for i in range(len(out)):
        if is_float:
            out[i] = (data[at + 2] | (data[at + 3] & 0x7F)) != 0
            at += 4
        else:
            out[i], at = _get_varint(data, at, end)
            if out[i] < 0:
                return False
    return bool(at == end)


@kernel
def _decode_rows(data: Array, names: Array, name_offsets: Array, columns: Array, matrix: Array) -> tuple[int, Any]:
    """Decode `data` [bytes] into `matrix` [rows, all widths] up to the first bad record. Return rows and bytes read.

    `columns` [features + 1] says where each feature lies in a row, and `name_offsets` [features + 1] in `names`.
    """
    record: Any = np.int64(0)
    for row in range(len(matrix)):
        stop = payload_end(data, record)
        at, end = _enter_field(data, record + HEADER_BYTES, stop, _FIELD_1)
        found = 0
        while 0 <= at < end:
            entry, at = _enter_field(data, at, end, _FIELD_1)
            name, name_end = _enter_field(data, entry, at, _FIELD_1)
            f = _find_name(data[name:name_end], names, name_offsets)
            if f >= 0 and _get_feature(data, name_end, at, matrix[row, columns[f] : columns[f + 1]]):
                found |= 1 << f
        if found != (1 << (len(columns) - 1)) - 1:
            return row, record
        record = stop + FOOTER_BYTES
    return len(matrix), record
