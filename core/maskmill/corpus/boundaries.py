"""Places where a document surely ends, so that several workers can share a file.

A boundary is a pattern. It need not find all such places, only the same ones for both neighbours. A worker reads from
the end of the first match that starts in its range of bytes, to the end of the first that starts after that range.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

BLANK_LINE, LINE_END = r"\n[ \t\r]{0,62}\n", r"\n"
_LONGEST = 4096  # A longer match does not count, as only one of two neighbours might see the whole of it.
_SEARCH_BYTES = 1 << 16


def after_boundary(file: BinaryIO, boundary: str, start: int, end: int) -> int | None:
    """Return the end of the first boundary that starts in this range of the file."""
    for offset in range(start, end, _SEARCH_BYTES):
        file.seek(offset)
        found = _first_end(file.read(_SEARCH_BYTES + _LONGEST), boundary, 0, min(_SEARCH_BYTES, end - offset))
        if found is not None:
            return offset + found
    return None


def between_boundaries(blocks: Iterable[bytes], boundary: str, owned: range) -> Iterator[tuple[int, bytes]]:
    """Yield a range's part of a stream that cannot jump, in blocks with their offsets."""
    window, offset = b"", 0
    first = None if owned.start else 0
    for block in itertools.chain(filter(None, blocks), [b""]):
        if offset + len(block) <= owned.start and not window:
            offset += len(block)
            continue
        window += block
        settled = max(0, len(window) - _LONGEST) if block else len(window)  # A match that starts before it is whole.
        if first is None:
            found = _first_end(window, boundary, owned.start - offset, min(settled, owned.stop - offset))
            if found is None and offset + settled >= owned.stop:
                return
            first = None if found is None else offset + found
        if first is not None:
            last = _first_end(window, boundary, owned.stop - offset, settled)
            yield max(first, offset), window[max(0, first - offset) : settled if last is None else last]
            if last is not None:
                return
        window, offset = window[settled:], offset + settled


def _first_end(data: bytes, boundary: str, start: int, stop: int) -> int | None:
    """Return the end of the first match that starts from `start` and before `stop`."""
    pattern, start = re.compile(boundary.encode()), max(0, start)
    while start < stop and (found := pattern.search(data, start)) and found.start() < stop:
        if len(found[0]) < _LONGEST:
            return found.end()
        start = found.start() + 1
    return None
