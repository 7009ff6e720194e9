"""UTF-8 for kernels."""

from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined


@inlined
def is_continuation(byte: Any) -> bool:
    return bool(byte & 0xC0 == 0x80)


@inlined
def read_character(text: Array, at: Any) -> tuple[Any, int]:
    """Return the code point at this offset of valid text, and its size in bytes."""
    first = np.int64(text[at])
    if first < 0x80:
        return first, 1
    second = text[at + 1] & 0x3F
    if first < 0xE0:
        return (first & 0x1F) << 6 | second, 2
    third = text[at + 2] & 0x3F
    if first < 0xF0:
        return (first & 0x0F) << 12 | second << 6 | third, 3
    return (first & 0x07) << 18 | second << 12 | third << 6 | (text[at + 3] & 0x3F), 4


@inlined
def checked_size(data: Array, at: Any) -> int:
    """Return the size of the multi-byte character here: 0 if `data` ends inside it, and -1 if it is not valid."""
    first = data[at]
    if not 0xC2 <= first <= 0xF4:
        return -1
    size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    if at + size > len(data):
        return 0
    for i in range(1, size):
        if not is_continuation(data[at + i]):
            return -1
    second = data[at + 1]
    overlong = (first == 0xE0 and second < 0xA0) or (first == 0xF0 and second < 0x90)
    surrogate_or_too_high = (first == 0xED and second > 0x9F) or (first == 0xF4 and second > 0x8F)
    return -1 if overlong or surrogate_or_too_high else size


@inlined
def is_space(code: Any) -> bool:
    """Return whether it is white space to `str.isspace`, or the byte-order mark that joining files leaves behind."""
    if code < 0x80:
        return bool(0x09 <= code <= 0x0D or 0x1C <= code <= 0x20)
    return bool(
        0x2000 <= code <= 0x200A or code in (0x85, 0xA0, 0x1680, 0x2028, 0x2029, 0x202F, 0x205F, 0x3000, 0xFEFF)
    )
