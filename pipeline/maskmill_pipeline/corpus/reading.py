"""Reading a span of a file of any format as pieces of normalised text."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from maskmill.corpus.decoding import Place
from maskmill.corpus.faults import Faults
from maskmill.corpus.formats import format_of
from maskmill.corpus.formats.base import CorpusFile, Format, Request
from maskmill.corpus.formats.choices import Choice
from maskmill.errors import InputError
from maskmill.numeric import draws
from maskmill.phrases import Phrase
from maskmill.specs.data import CorpusSettings
from maskmill.storage import open_file
from maskmill_pipeline.corpus.files import Span
from maskmill_pipeline.corpus.text.dna import NOT_HELD_OUT, DnaCleaner, DnaOptions, NotDnaError
from maskmill_pipeline.corpus.text.lines import (
    WHITESPACE_LIMIT,
    EndlessWhitespaceError,
    InvalidUtf8Error,
    LineCleaner,
    Text,
)
from maskmill_pipeline.corpus.text.pieces import PieceCutter, Pieces

# Places where a document surely ends. They need not be all such places, only the same ones for both neighbours.
_BLANK_LINE, _LINE_END = re.compile(rb"\n[ \t\r]{0,62}\n"), re.compile(rb"\n")
_CHARACTER_START = re.compile(rb"(?=[^\x80-\xbf])")
_LONGEST_BOUNDARY = 64
_SEARCH_BYTES = 1 << 16


@dataclass(frozen=True)
class Purpose:
    """What the recipe and the tokenizer ask of the reading."""

    kmer_size: int | None = None  # With it, the files hold DNA.
    split_by: str | None = None
    dna: DnaOptions = dataclasses.field(default_factory=DnaOptions)
    keep_layout: bool = False


class Reader:
    """Reads the files of one input, as its survey chose."""

    def __init__(self, settings: CorpusSettings, choice: Choice, purpose: Purpose) -> None:
        self._settings, self._choice, self._purpose = settings, choice, purpose
        self._group_field = None if purpose.split_by == "file" else purpose.split_by
        self.faults = Faults(skip=settings.on_error == "skip")

    def can_start_anywhere(self, path: str) -> bool:
        """Return whether any range of the file's bytes can be read without what comes before."""
        with open_file(path) as raw:
            file, kind = self._open(raw, Faults(self.faults.skip))
            return kind.can_start_anywhere(file) and (kind.has_fields or not self._purpose.kmer_size)

    def is_divisible(self, path: str) -> bool:
        """Return whether several workers can each read a span of the file."""
        with open_file(path) as raw:
            file, kind = self._open(raw, Faults(self.faults.skip))
            is_divisible = kind.is_divisible(file) and (kind.has_fields or not self._purpose.kmer_size)
        return is_divisible and self._settings.documents != "file"

    def read(self, span: Span, advance: Callable[[int], None], glance: bool = False) -> Iterator[Pieces]:
        """Yield the span's pieces. `advance` is told of bytes as they are read, which add up to the span's size.

        A `glance` at plain text stays inside the span, and so cuts the documents at its edges.
        """
        cutter = PieceCutter(self._settings.documents == "piece", self._group_of(span))
        reported = span.start

        def reach(offset: int) -> None:
            nonlocal reported
            step = max(0, min(offset, span.end) - reported)
            reported += step
            advance(step)

        self.faults.losses.seen["file bytes"] += span.end - span.start
        with open_file(span.path) as raw:
            file, kind = self._open(raw, self.faults)
            if not (kind.magic or span.whole):
                file.text.restrict(*self._range(raw, span, file.text.start, kind, glance))
            request = Request(self._choice, self._group_field, range(span.start, span.end), reach)
            for text in self._texts(file, kind, request):
                if not kind.magic:
                    reach(raw.tell())
                yield cutter.feed(text)
        reach(span.end)

    def _group_of(self, span: Span) -> int:
        """Return the group of the text that brings none of its own."""
        if self._purpose.split_by == "file":
            return int(draws.stream("file", span.file))
        return NOT_HELD_OUT if self._purpose.dna.held_out else 0

    def _open(self, raw: BinaryIO, faults: Faults) -> tuple[CorpusFile, Format]:
        file = CorpusFile(raw, self._settings, faults)
        kind = format_of(file)
        if kind.is_dna and not self._purpose.kmer_size:
            raise InputError(
                f"{file.name} is FASTA, which needs k-mers as tokens.",
                Phrase("Pass {tokenizer}, or another k.", tokenizer="dna6"),
            )
        field = None if kind.is_dna and self._group_field == "record" else self._group_field
        if field and not kind.has_fields and file.text.head.strip():
            raise InputError(
                f"{file.name} has no fields, so it has no {field!r}.",
                Phrase("Use {split_by} for such files.", split_by="file"),
            )
        return file, kind

    def _range(self, file: BinaryIO, span: Span, text_start: int, kind: Format, glance: bool) -> tuple[int, int]:
        """Return the bytes to read: from the first boundary that starts in the span to the first after it."""
        size = file.seek(0, 2)
        if glance and not kind.has_fields:
            start, end = (
                _after_boundary(file, _LINE_END, at, at + 4096) or _after_boundary(file, _CHARACTER_START, at, size)
                for at in (span.start, span.end)
            )
            return (start or size) if span.start else text_start, end or size
        boundary = _LINE_END if kind.has_fields or self._settings.documents == "line" else _BLANK_LINE
        start = _after_boundary(file, boundary, span.start, span.end) if span.start else text_start
        if start is None:
            return 0, 0
        return start, _after_boundary(file, boundary, span.end, size) or size

    def _cleaner(self, kind: Format) -> LineCleaner | DnaCleaner:
        purpose = self._purpose
        documents: str = self._settings.documents or "piece"
        if documents == "piece":
            documents = "record" if kind.has_fields else "blank-line"
        if not purpose.kmer_size:
            return LineCleaner(documents, self.faults, purpose.keep_layout)
        by_record = purpose.split_by == "record"
        return DnaCleaner(purpose.kmer_size, documents, self.faults, kind.is_dna, purpose.dna, by_record)

    def _texts(self, file: CorpusFile, kind: Format, request: Request) -> Iterator[Text]:
        cleaner, seen = self._cleaner(kind), self.faults.losses.seen
        try:
            if kind.has_fields:
                for records in kind.records(file, request):
                    seen["records"] += len(records.offsets) - 1
                    if kind.magic:  # A decoder counts the bytes of any other format.
                        seen["bytes"] += int(records.offsets[-1] - records.offsets[0])
                    yield cleaner.feed_records(records)
            else:
                yield from map(cleaner.feed, file.text.blocks())
            yield cleaner.feed(b"", final=True)
        except NotDnaError as error:
            self.faults.broken(file.name if kind.has_fields else Place(file.text, error.lines_before), error.cause)
        except InvalidUtf8Error as error:
            raise file.text.undecodable(file.text.start + error.offset) from None
        except EndlessWhitespaceError as error:
            raise InputError(
                f"{file.name}, byte {file.text.start + error.offset:,}: the text holds over {WHITESPACE_LIMIT >> 20} "
                "MiB of unbroken white space, which is the limit.",
                "Remove it.",
            ) from None


def _after_boundary(file: BinaryIO, boundary: re.Pattern[bytes], start: int, end: int) -> int | None:
    for offset in range(start, end, _SEARCH_BYTES):
        file.seek(offset)
        found = boundary.search(file.read(_SEARCH_BYTES + _LONGEST_BOUNDARY))
        if found and found.start() < min(_SEARCH_BYTES, end - offset):
            return offset + found.end()
    return None
