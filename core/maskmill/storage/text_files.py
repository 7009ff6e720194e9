"""Reading the small text files that people edit: vocabularies, configs and settings."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from maskmill.errors import InputError

SIZE_LIMIT = 256 << 20
DEPTH_LIMIT = 64

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_UNMARKED = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def encoding_of(head: bytes, stated: str | None = None) -> str:
    """Return the codec of a file that starts with `head`. A byte-order mark outranks the `stated` one."""
    if (marked := json.detect_encoding(head)) in _MARKED:
        return marked
    if b"\0" in head and stated in (None, *_MARKED):  # UTF-8 text has no zeros, and is not worth chardet's time.
        import chardet

        found = chardet.detect(head, include_encodings=_UNMARKED, no_match_encoding=None, compat_names=False)
        stated = found["encoding"] or stated
    return f"{stated}-le" if stated in _MARKED else stated or "utf-8"


def read_small_file(path: Path) -> bytes:
    if path.stat().st_size > SIZE_LIMIT:
        raise InputError(f"{path} is over the {SIZE_LIMIT >> 20} MiB limit for such a file.", "Is it the right one?")
    return path.read_bytes()


def read_text(path: Path) -> str:
    """Return a small file's text, which may be UTF-8, UTF-16 or UTF-32."""
    data = read_small_file(path)
    encoding = encoding_of(data[:4096])
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        offset = len(data) - len(error.object) + error.start
        line = data.count(b"\n", 0, offset) + 1
        raise InputError(
            f"{path}, line {line} (byte {offset}): not valid {error.encoding.upper()}.", "Save the file as UTF-8."
        ) from None


def parse_json(text: str | bytes, make_object: Callable[[list[tuple[str, Any]]], Any] | None = None) -> Any:
    """Parse JSON, or raise ValueError. Deep nesting is refused too, as later code would recurse into it."""
    too_deep = f"it is nested more than {DEPTH_LIMIT} deep"
    try:
        value = json.loads(text, object_pairs_hook=make_object)
    except RecursionError:
        raise ValueError(too_deep) from None
    except ValueError as error:
        if type(error) is ValueError:  # Python's own message advises on a setting of the interpreter.
            raise ValueError("it holds a number with thousands of digits") from None
        raise
    level = [value]
    for _ in range(DEPTH_LIMIT + 1):
        containers = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        if not containers:
            return value
        level = [item for container in containers for item in container]
    raise ValueError(too_deep)


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        value = parse_json(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}).",
            "Repair the file, or copy it again if it was cut off.",
        ) from None
    except ValueError as error:
        raise InputError(f"{path}: {error}.", "Is it the right file?") from None
    if not isinstance(value, dict):
        raise InputError(f"{path} must hold a JSON object.", "Is it the right file?")
    return value
