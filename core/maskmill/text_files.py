"""Reading the small text files that people edit: vocabularies, configs and settings."""

import codecs
import json
from pathlib import Path
from typing import Any

from maskmill.errors import InputError

SIZE_LIMIT = 256 << 20

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def detect_encoding(head: bytes, stated: str | None = None) -> tuple[str, int]:
    """The codec of a file that starts with `head`, and the length of its byte-order mark."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding, len(mark)
    if stated and stated not in ("utf-16", "utf-32"):
        return stated, 0
    # Without a mark, UTF-16 shows by the zero half of its spaces and line ends, all on the same side.
    even_zeros, odd_zeros = head[:4096:2].count(0), head[1:4096:2].count(0)
    if stated == "utf-32":
        return ("utf-32-be" if even_zeros > odd_zeros else "utf-32-le"), 0
    if stated or max(even_zeros, odd_zeros) > max(10 * min(even_zeros, odd_zeros), min(len(head), 4096) // 40, 1):
        return ("utf-16-be" if even_zeros > odd_zeros else "utf-16-le"), 0
    return "utf-8", 0


def read_small_file(path: Path) -> bytes:
    if path.stat().st_size > SIZE_LIMIT:
        raise InputError(f"{path} is over the {SIZE_LIMIT >> 20} MiB limit for such a file. Is it the right one?")
    return path.read_bytes()


def read_text(path: Path) -> str:
    data = read_small_file(path)
    encoding, skip = detect_encoding(data)
    try:
        return data[skip:].decode(encoding)
    except UnicodeDecodeError as error:
        offset = skip + error.start
        line = data.count(b"\n", 0, offset) + 1
        raise InputError(
            f"{path}, line {line} (byte {offset}): not valid {encoding.upper()}. Save the file as UTF-8."
        ) from None


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Repair the file, or copy it again if it was cut off."
        ) from None
    if not isinstance(value, dict):
        raise InputError(f"{path} must hold a JSON object. Is it the right file?")
    return value
