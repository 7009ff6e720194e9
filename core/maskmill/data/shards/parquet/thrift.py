"""Thrift's compact encoding, as far as Parquet's page headers and footer need it."""

from collections.abc import Callable
from typing import Any

Struct = dict[int, Any]  # By field number, ascending in steps of at most 15.


class Int8(int):
    """An integer to encode as Thrift's `byte`."""


class Int64(int):
    """An integer to encode as Thrift's `i64`."""


def encode(struct: Struct) -> bytearray:
    _add_struct(encoded := bytearray(), struct)
    return encoded


def _add_struct(encoded: bytearray, struct: Struct) -> None:
    previous = 0
    for number, value in struct.items():
        code, add = _TYPES[type(value)]
        encoded.append((number - previous) << 4 | code + (value is False))
        add(encoded, value)
        previous = number
    encoded.append(0)


def _add_list(encoded: bytearray, values: list[Any]) -> None:
    code, add = _TYPES[type(values[0]) if values else dict]
    encoded.append(min(len(values), 15) << 4 | code)
    if len(values) >= 15:
        _add_count(encoded, len(values))
    for value in values:
        add(encoded, value)


def _add_text(encoded: bytearray, text: str) -> None:
    _add_count(encoded, len(text.encode()))
    encoded += text.encode()


def _add_integer(encoded: bytearray, number: int) -> None:
    _add_count(encoded, number << 1 ^ number >> 63)


def _add_count(encoded: bytearray, count: int) -> None:
    while count > 0x7F:
        encoded.append(count & 0x7F | 0x80)
        count >>= 7
    encoded.append(count)


# Each type's code, and what adds a value of it. A plain int has 32 bits, and a bool is told by its code alone.
_TYPES: dict[type, tuple[int, Callable[[bytearray, Any], None]]] = {
    bool: (1, lambda *_: None),
    Int8: (3, bytearray.append),
    int: (5, _add_integer),
    Int64: (6, _add_integer),
    str: (8, _add_text),
    list: (9, _add_list),
    dict: (12, _add_struct),
}
