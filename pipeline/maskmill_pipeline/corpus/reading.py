"""Reading a span of a file as pieces of normalised text."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from maskmill.errors import InputError
from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.decoding import BLOCK_BYTES, Decoder, invalid_utf8_at
from maskmill_pipeline.corpus.files import Span
from maskmill_pipeline.corpus.lines import WHITESPACE_LIMIT, EndlessWhitespaceError, InvalidUtf8Error, LineCleaner
from maskmill_pipeline.corpus.pieces import PieceCutter, Pieces

# Places where a document surely ends. They need not be all such places, only the same ones for both neighbours.
_BOUNDARIES = {"blank-line": re.compile(rb"\n[ \t\r]{0,62}\n"), "line": re.compile(rb"\n")}
_LONGEST_BOUNDARY = 64
_SEARCH_BYTES = 1 << 16


def read_span(span: Span, settings: CorpusSettings, advance: Callable[[int], None]) -> Iterator[Pieces]:
    """`advance` is told of bytes of the file as they are read. Over all spans they add up to its size."""
    cleaner, cutter = LineCleaner(settings.documents or "blank-line"), PieceCutter()
    with Path(span.path).open("rb") as file:
        decoder = Decoder(file, settings.encoding)
        start, reported = decoder.mark_length, span.start
        if span.whole:
            blocks = decoder.blocks()
        else:
            start, end = _owned_range(file, span, _BOUNDARIES[(settings.documents or "blank-line")], start)
            blocks = _read_range(file, start, end)
        try:
            for block in blocks:
                yield cutter.feed(cleaner.feed(block))
                position = span.end if file.closed else min(file.tell(), span.end)
                advance(position - reported)
                reported = position
            yield cutter.feed(cleaner.feed(b"", final=True))
        except InvalidUtf8Error as error:
            raise invalid_utf8_at(span.path, start + error.offset) from None
        except EndlessWhitespaceError as error:
            raise InputError(
                f"{span.path}, byte {start + error.offset:,}: a line holds over {WHITESPACE_LIMIT >> 20} MiB of "
                "unbroken white space, which is the limit. Remove it."
            ) from None
    advance(span.end - reported)


def _owned_range(file: BinaryIO, span: Span, boundary: re.Pattern[bytes], text_start: int) -> tuple[int, int]:
    """From the first boundary that starts in the span to the first that starts after it."""
    size = file.seek(0, 2)
    start = _after_boundary(file, boundary, span.start, span.end) if span.start else text_start
    if start is None:
        return 0, 0
    return start, _after_boundary(file, boundary, span.end, size) or size


def _after_boundary(file: BinaryIO, boundary: re.Pattern[bytes], start: int, end: int) -> int | None:
    for offset in range(start, end, _SEARCH_BYTES):
        file.seek(offset)
        found = boundary.search(file.read(_SEARCH_BYTES + _LONGEST_BOUNDARY))
        if found and found.start() < min(_SEARCH_BYTES, end - offset):
            return offset + found.end()
    return None


def _read_range(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    for offset in range(start, end, BLOCK_BYTES):
        yield file.read(min(BLOCK_BYTES, end - offset))
