"""Reading a span of a file of any format as pieces of normalised text."""

import dataclasses
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from maskmill.corpus.archives import Member, archive_of
from maskmill.corpus.boundaries import LINE_END, after_boundary
from maskmill.corpus.decoding import Place
from maskmill.corpus.faults import Faults
from maskmill.corpus.formats import format_of
from maskmill.corpus.formats.base import CorpusFile, Format, Request
from maskmill.corpus.formats.choices import Choice
from maskmill.corpus.wrapping import unwrapped_blocks, unwrapped_records
from maskmill.errors import InputError
from maskmill.numeric import draws
from maskmill.phrases import Phrase
from maskmill.specs.data import CorpusSettings
from maskmill.specs.recipes import Alphabet
from maskmill.storage import open_file
from maskmill.storage.folder import is_url
from maskmill_pipeline.corpus.files import Division, Span
from maskmill_pipeline.corpus.origins import Tracer
from maskmill_pipeline.corpus.parts import Part, Walk
from maskmill_pipeline.corpus.text.dna import NOT_HELD_OUT, DnaCleaner, DnaOptions, NotDnaError
from maskmill_pipeline.corpus.text.lines import (
    WHITESPACE_LIMIT,
    EndlessWhitespaceError,
    InvalidUtf8Error,
    LineCleaner,
    Text,
)
from maskmill_pipeline.corpus.text.pieces import PieceCutter, Pieces

_CHARACTER_START = r"(?=[^\x80-\xbf])"


@dataclass(frozen=True)
class Purpose:
    """What the recipe and the tokenizer ask of the reading."""

    kmer_size: int | None = None  # With it, the files hold sequences. It is 1 for proteins and for BPE.
    split_by: str | None = None
    dna: DnaOptions = dataclasses.field(default_factory=DnaOptions)
    keep_layout: bool = False
    kept_fields: tuple[str, ...] | None = None  # With it, even empty, pieces carry their origins and no groups.

    @staticmethod
    def of(alphabet: Alphabet) -> "Purpose":
        """Return the purpose of reading plain text or plain sequences."""
        return Purpose() if alphabet == "text" else Purpose(1, dna=DnaOptions(is_protein=alphabet == "protein"))


class Reader:
    """Reads the files of one input, as its survey chose."""

    def __init__(self, settings: CorpusSettings, choice: Choice, purpose: Purpose) -> None:
        self._settings, self._choice, self._purpose = settings, choice, purpose
        self._group_field = None if purpose.split_by == "file" else purpose.split_by
        self.faults = Faults(skip=settings.on_error == "skip")
        self.rows_passed = 0  # With `kept_fields`, the rows in the last span that was read to its end.

    def can_start_anywhere(self, path: str) -> bool:
        """Return whether any range of the file's bytes can be read without what comes before."""
        with open_file(path) as raw:
            if archive_of(file := CorpusFile(raw, self._settings, Faults(self.faults.skip))):
                return False
            kind = self._checked(file, format_of(file))
            return kind.can_start_anywhere(file) and (kind.has_fields or not self._purpose.kmer_size)

    def division(self, path: str) -> Division | None:
        """Return how several workers can each read a span of the file, if they can."""
        with open_file(path) as raw:
            if archive := archive_of(file := CorpusFile(raw, self._settings, Faults(self.faults.skip))):
                return Division() if archive.jumps else None
            kind = self._checked(file, format_of(file))
            is_plain_dna = self._purpose.kmer_size and not (
                kind.has_fields or kind.is_dna
            )  # Any line may be a header.
            if self._settings.documents == "file" or is_plain_dna:
                return None
            if kind.divides_itself:
                return Division()
            if not (boundary := kind.boundary(file, self._choice)) or file.text.encoding != "utf-8":
                return None
            if not file.unpacked.is_packed:
                return Division(boundary)
            # A damaged file is skipped whole, which only its last reader could know. And each would fetch it anew.
            return None if self.faults.skip or is_url(path) else Division(boundary, file.unpacked.growth())

    def read(self, span: Span, advance: Callable[[int], None], glance: bool = False) -> Iterator[Pieces]:
        """Yield the span's pieces. `advance` is told of bytes as they are read, which add up to the span's size.

        A `glance` at plain text stays inside the span, and so cuts the documents at its edges.
        """
        reported, self.rows_passed = span.start, 0

        def reach(offset: int) -> None:
            nonlocal reported
            step = max(0, min(offset, span.end) - reported)
            reported += step
            advance(step)

        self.faults.losses.seen["file bytes"] += span.end - span.start
        walk = Walk(self._choice.company, self._count_member, checks_ahead=self.faults.skip and not glance)
        with open_file(span.path) as raw:
            whole = Part(CorpusFile(raw, self._settings, self.faults), range(span.start, span.end), reach)
            for part in walk.parts(whole):
                kind = self._checked(part.file, part.format())
                if part is whole and not (kind.magic or span.whole):
                    _restrict(part.file, span, kind)
                yield from self._pieces(span, part, kind)
        reach(span.end)

    def _count_member(self, member: Member, reason: str | None) -> None:
        if reason:
            self.faults.counts[reason] += 1

    def _pieces(self, span: Span, part: Part, kind: Format) -> Iterator[Pieces]:
        file, kept, member = part.file, self._purpose.kept_fields, part.file.source.member
        cutter = PieceCutter(self._settings.documents == "piece", self._group_of(span, member))
        tracer = None if kept is None else Tracer(member, kept, self.faults)
        request = Request(self._choice, self._group_field, part.owned, part.reach, kept)
        for text in self._texts(file, kind, request, None if self._settings.documents == "file" else tracer):
            if not kind.jumps:
                part.reach(file.raw.tell())
            yield tracer.traced(cutter.feed(text)) if tracer else cutter.feed(text)
        if tracer and not member:
            self.rows_passed = tracer.rows_passed

    def _group_of(self, span: Span, member: str) -> int:
        """Return the group of the text that brings none of its own."""
        if self._purpose.split_by == "file":
            return int(draws.stream("file", span.file, *filter(None, [member])))
        return NOT_HELD_OUT if self._purpose.dna.held_out else 0

    def _checked(self, file: CorpusFile, kind: Format) -> Format:
        """Return the format, unless it does not suit the tokenizer or --split-by."""
        if kind.is_dna:
            _require_alphabet(file, kind, self._purpose)
        field = None if kind.is_dna and self._group_field == "record" else self._group_field
        if field and not kind.has_fields and (kind.has_records or file.text.head.strip()):
            raise InputError(
                f"{file.name} has no fields, so it has no {field!r}.",
                Phrase("Use {split_by} for such files.", split_by="file"),
            )
        return kind

    def _cleaner(self, kind: Format) -> LineCleaner | DnaCleaner:
        purpose = self._purpose
        documents: str = self._settings.documents or "piece"
        if documents == "piece":
            documents = "record" if kind.has_records else "blank-line"
        if not purpose.kmer_size:
            return LineCleaner(documents, self.faults, purpose.keep_layout)
        by_record = purpose.split_by == "record"
        return DnaCleaner(purpose.kmer_size, documents, self.faults, kind.is_dna, purpose.dna, by_record)

    def _texts(self, file: CorpusFile, kind: Format, request: Request, tracer: Tracer | None) -> Iterator[Text]:
        cleaner, seen = self._cleaner(kind), self.faults.losses.seen
        joins_lines = self._settings.join_lines and not self._purpose.kmer_size
        try:
            if kind.has_records:
                for records in kind.records(file, request):
                    seen["records"] += len(records.offsets) - 1
                    if kind.jumps:  # An unpacker counts the bytes of any other format.
                        seen["bytes"] += int(records.offsets[-1] - records.offsets[0])
                    if joins_lines and kind.has_fields:  # Extracted text has a line for each paragraph already.
                        records = unwrapped_records(records)
                    yield cleaner.feed_records(tracer.numbered(records) if tracer else records)
            else:
                yield from map(cleaner.feed, unwrapped_blocks(file.text.lines()) if joins_lines else kind.blocks(file))
            yield cleaner.feed(b"", final=True)
        except NotDnaError as error:
            self.faults.broken(file.name if kind.has_records else Place(file.text, error.lines_before), error.cause)
        except InvalidUtf8Error as error:
            raise file.text.undecodable(file.text.start + error.offset) from None
        except EndlessWhitespaceError as error:
            raise InputError(
                f"{file.name}, byte {file.text.start + error.offset:,}: the text holds over {WHITESPACE_LIMIT >> 20} "
                "MiB of unbroken white space, which is the limit.",
                "Remove it.",
            ) from None


def _restrict(file: CorpusFile, span: Span, kind: Format) -> None:
    """Have the file's text be the span's documents. A span without a division is a glance."""
    size, division = file.raw.seek(0, 2), span.division
    if division and division.growth:
        end = sys.maxsize if span.end == size else int(span.end * division.growth)
        file.text.restrict_packed(division.boundary, range(int(span.start * division.growth), end))
    elif division or kind.has_fields:
        boundary = division.boundary if division else LINE_END
        start = after_boundary(file.raw, boundary, span.start, span.end) if span.start else file.text.start
        end = 0 if start is None else after_boundary(file.raw, boundary, span.end, size) or size
        file.text.restrict(start or 0, end)
    else:
        start, stop = (
            after_boundary(file.raw, LINE_END, at, at + 4096) or after_boundary(file.raw, _CHARACTER_START, at, size)
            for at in (span.start, span.end)
        )
        file.text.restrict((start or size) if span.start else file.text.start, stop or size)


def _require_alphabet(file: CorpusFile, kind: Format, purpose: Purpose) -> None:
    """Refuse a file whose sequences are not of the kind that the tokenizer takes."""
    found = kind.alphabet(file)
    if found == "protein" and not purpose.dna.is_protein:
        raise InputError(
            f"{file.name} is FASTA of proteins, which need residues as tokens.",
            Phrase("Pass {tokenizer}, or leave the file out.", tokenizer="protein"),
        )
    if not purpose.kmer_size or (found == "dna" and purpose.dna.is_protein):
        raise InputError(
            f"{file.name} is {kind.title}, which needs k-mers as tokens, or BPE of its bases.",
            Phrase("Pass {tokenizer}, or another k, or one from `maskmill vocab --algorithm bpe`.", tokenizer="dna6"),
        )
