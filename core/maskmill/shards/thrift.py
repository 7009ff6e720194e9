"""Thrift's compact encoding, as far as Parquet's page headers and footer need it."""

from typing import Any

Struct = dict[int, Any]  # By field number, ascending in steps of at most 15.


class Int8(int):
    pass


class Int64(int):
    pass


_TYPE_CODES = {bool: 1, Int8: 3, int: 5, Int64: 6, str: 8, list: 9, dict: 12}  # A plain int has 32 bits.


def varint(number: int) -> bytearray:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return encoded


def encode(struct: Struct) -> bytearray:
    encoded, previous = bytearray(), 0
    for number, value in struct.items():
        encoded.append((number - previous) << 4 | (_TYPE_CODES[type(value)] + (value is False)))
        encoded += _payload(value)
        previous = number
    encoded.append(0)
    return encoded


def _payload(value: Any) -> bytes | bytearray:
    match value:
        case bool():  # Its type code tells it.
            return b""
        case Int8():
            return value.to_bytes(signed=True)
        case int():
            return varint(value << 1 ^ value >> 63)
        case str():
            return varint(len(value.encode())) + value.encode()
        case list():
            code = _TYPE_CODES[type(value[0]) if value else dict]
            head = [len(value) << 4 | code] if len(value) < 15 else [0xF0 | code, *varint(len(value))]
            return bytes(head) + b"".join(map(_payload, value))
    return encode(value)
