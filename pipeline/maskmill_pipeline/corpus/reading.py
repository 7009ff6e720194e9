"""Reading a span of a file of any format as pieces of normalised text."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from maskmill import draws
from maskmill.errors import InputError
from maskmill.specs.data import CorpusSettings
from maskmill.storage import open_file
from maskmill_pipeline.corpus.csv_records import read_csv
from maskmill_pipeline.corpus.decoding import Decoder, Place
from maskmill_pipeline.corpus.dna import NOT_HELD_OUT, DnaCleaner, DnaOptions, NotDnaError
from maskmill_pipeline.corpus.faults import Faults
from maskmill_pipeline.corpus.files import Span
from maskmill_pipeline.corpus.formats import format_of_text, is_parquet
from maskmill_pipeline.corpus.json_records import has_one_record_a_line, read_json
from maskmill_pipeline.corpus.lines import (
    WHITESPACE_LIMIT,
    EndlessWhitespaceError,
    InvalidUtf8Error,
    LineCleaner,
    Text,
)
from maskmill_pipeline.corpus.parquet_records import read_parquet
from maskmill_pipeline.corpus.pieces import PieceCutter, Pieces
from maskmill_pipeline.corpus.records import Records, Wanted

# Places where a document surely ends. They need not be all such places, only the same ones for both neighbours.
_BLANK_LINE, _LINE_END = re.compile(rb"\n[ \t\r]{0,62}\n"), re.compile(rb"\n")
_CHARACTER_START = re.compile(rb"(?=[^\x80-\xbf])")
_LONGEST_BOUNDARY = 64
_SEARCH_BYTES = 1 << 16


class Reader:
    def __init__(
        self,
        settings: CorpusSettings,
        kmer_size: int | None = None,
        split_by: str | None = None,
        dna: DnaOptions | None = None,
    ) -> None:
        """With `kmer_size`, the files hold DNA."""
        self._settings, self._kmer_size, self._split_by = settings, kmer_size, split_by
        self._dna = dna or DnaOptions()
        self._wanted = Wanted(settings.text_field, None if split_by == "file" else split_by)
        self.faults = Faults(skip=settings.on_error == "skip")

    def can_start_anywhere(self, path: str) -> bool:
        """Whether any range of the file's bytes can be read without what comes before."""
        with open_file(path) as file:
            kind, decoder = self._open(file, Faults(self.faults.skip))
        if not decoder or not decoder.can_seek:
            return False
        return has_one_record_a_line(decoder.head) if kind == "jsonl" else kind == "text" and not self._kmer_size

    def is_divisible(self, path: str) -> bool:
        with open_file(path) as file:
            has_row_groups = is_parquet(path, file.read(8), self._settings)
        return self._settings.documents != "file" and (has_row_groups or self.can_start_anywhere(path))

    def read(self, span: Span, advance: Callable[[int], None], glance: bool = False) -> Iterator[Pieces]:
        """`advance` is told of bytes of the file as they are read. Over all spans they add up to its size.

        A `glance` at plain text stays inside the span, and so cuts the documents at its edges.
        """
        group = (
            int(draws.stream("file", span.file))
            if self._split_by == "file"
            else NOT_HELD_OUT * bool(self._dna.held_out)
        )
        cutter = PieceCutter(self._settings.documents == "piece", group)
        reported = span.start

        def reach(offset: int) -> None:
            nonlocal reported
            step = max(0, min(offset, span.end) - reported)
            reported += step
            advance(step)

        with open_file(span.path) as file:
            kind, decoder = self._open(file, self.faults)
            if decoder and not span.whole:
                decoder.restrict(*self._range(file, span, decoder.start, kind, glance))
            for text in self._texts(file, span, kind, decoder, reach):
                if decoder:
                    reach(span.end if file.closed else file.tell())
                yield cutter.feed(text)
        reach(span.end)

    def _open(self, file: BinaryIO, faults: Faults) -> tuple[str, Decoder | None]:
        if is_parquet(str(file.name), file.read(8), self._settings):
            return "parquet", None
        decoder = Decoder(file, self._settings.encoding, faults)
        kind = format_of_text(decoder.name, decoder.head, self._settings, bool(self._kmer_size))
        field = None if (kind, self._split_by) == ("fasta", "record") else self._wanted.group
        if kind in ("text", "fasta") and decoder.head.strip() and field:
            raise InputError(f"{file.name} has no fields, so it has no {field!r}. Use --split-by file for such files.")
        return kind, decoder

    def _range(self, file: BinaryIO, span: Span, text_start: int, kind: str, glance: bool) -> tuple[int, int]:
        """From the first boundary that starts in the span to the first that starts after it."""
        size = file.seek(0, 2)
        if glance and kind == "text":
            start, end = (
                _after_boundary(file, _LINE_END, at, at + 4096) or _after_boundary(file, _CHARACTER_START, at, size)
                for at in (span.start, span.end)
            )
            return (start or size) if span.start else text_start, end or size
        boundary = _LINE_END if kind == "jsonl" or self._settings.documents == "line" else _BLANK_LINE
        start = _after_boundary(file, boundary, span.start, span.end) if span.start else text_start
        if start is None:
            return 0, 0
        return start, _after_boundary(file, boundary, span.end, size) or size

    def _texts(
        self, file: BinaryIO, span: Span, kind: str, decoder: Decoder | None, reach: Callable[[int], None]
    ) -> Iterator[Text]:
        is_stream = kind in ("text", "fasta")
        documents: str = self._settings.documents or "piece"
        if documents == "piece":
            documents = "blank-line" if is_stream else "record"
        cleaner: LineCleaner | DnaCleaner = LineCleaner(documents, self.faults)
        if self._kmer_size:
            cleaner = DnaCleaner(
                self._kmer_size, documents, self.faults, kind == "fasta", self._dna, self._split_by == "record"
            )
        try:
            if decoder and is_stream:
                yield from map(cleaner.feed, decoder.blocks())
            else:
                yield from map(cleaner.feed_records, self._records(file, span, kind, decoder, reach))
            yield cleaner.feed(b"", final=True)
        except NotDnaError as error:
            self.faults.broken(Place(decoder, error.lines_before) if decoder and is_stream else span.path, error.cause)
        except InvalidUtf8Error as error:
            assert decoder
            raise decoder.undecodable(decoder.start + error.offset) from None
        except EndlessWhitespaceError as error:
            assert decoder
            raise InputError(
                f"{span.path}, byte {decoder.start + error.offset:,}: a line holds over {WHITESPACE_LIMIT >> 20} MiB "
                "of unbroken white space, which is the limit. Remove it."
            ) from None

    def _records(
        self, file: BinaryIO, span: Span, kind: str, decoder: Decoder | None, reach: Callable[[int], None]
    ) -> Iterable[Records]:
        if not decoder:
            return read_parquet(file, range(span.start, span.end), self._wanted, self.faults, reach)
        return read_json(decoder, self._wanted) if kind == "jsonl" else read_csv(decoder, self._wanted, kind == "tsv")


def _after_boundary(file: BinaryIO, boundary: re.Pattern[bytes], start: int, end: int) -> int | None:
    for offset in range(start, end, _SEARCH_BYTES):
        file.seek(offset)
        found = boundary.search(file.read(_SEARCH_BYTES + _LONGEST_BOUNDARY))
        if found and found.start() < min(_SEARCH_BYTES, end - offset):
            return offset + found.end()
    return None
