"""What a format of corpus files declares, and an open file of any of them."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from maskmill.corpus.decoding import Decoder
from maskmill.corpus.faults import Faults
from maskmill.corpus.formats.choices import Choice, TableShape
from maskmill.corpus.formats.fields import Samples, field_named, required_field
from maskmill.corpus.records import Record, Records, group_of
from maskmill.corpus.unpacking import Source, Unpacker
from maskmill.specs.data import CorpusSettings
from maskmill.specs.recipes import Alphabet
from maskmill.storage import open_file

_MAGIC_BYTES = 128


class CorpusFile:
    """An open file, with its first bytes (`magic`), the settings for reading it, and the count of its faults."""

    def __init__(self, raw: BinaryIO, settings: CorpusSettings, faults: Faults, source: Source | None = None) -> None:
        """`source` is that of an archive's member. Any other file is opened again by its name."""
        self.source = source or Source(str(raw.name), functools.partial(open_file, str(raw.name)))
        self.raw, self.name, self.settings, self.faults = raw, self.source.name, settings, faults
        self.magic = raw.read(_MAGIC_BYTES)
        self._unpacked: Unpacker | None = None
        self._text: Decoder | None = None
        faults.path = self.name

    @property
    def unpacked(self) -> Unpacker:
        """The file's bytes, opened on first use. `cached_property` would take one lock for all workers."""
        self._unpacked = self._unpacked or Unpacker(self.raw, self.source, self.faults)
        return self._unpacked

    @property
    def text(self) -> Decoder:
        """The decoder of those bytes."""
        self._text = self._text or Decoder(self.unpacked, self.settings.encoding)
        return self._text

    def assume_encoding(self, encoding: str) -> None:
        """Decode the file by the encoding that it declares. It must be unread, and have no byte-order mark."""
        self._text = Decoder(self.unpacked, encoding)


@dataclass(frozen=True)
class Glimpse:
    """What the start of a file shows."""

    samples: Samples = field(default_factory=dict)  # Each field's first values.
    table: TableShape | None = None
    quotes: Counter[str] = field(default_factory=Counter)  # The signs of how a table uses them.


@dataclass(frozen=True)
class Request:
    """Which records of a file are wanted, and which of their fields."""

    choice: Choice
    group_field: str | None
    owned: range  # The span's range of the file's bytes.
    reach: Callable[[int], None]  # Is told roughly where in the file the reading is.
    kept_fields: tuple[str, ...] | None = None  # Those whose values are wanted beside the text.

    def kept_among(self, fields: Collection[str]) -> list[str | None]:
        """Return a file's spelling of each kept field, or None where it has no such field."""
        return [field_named(fields, name) for name in self.kept_fields or ()]

    def record(self, path: str, text: str, values: Mapping[str, str | None]) -> Record:
        """Return a record of a format whose few other fields are always the same."""
        group = self.group_field and required_field(path, values, self.group_field, "split_by")
        kept = None if self.kept_fields is None else [values.get(name or "") for name in self.kept_among(values)]
        return text.encode(errors="ignore"), group_of(values[group], group) if group else None, kept


@dataclass(frozen=True)
class WholeRecords:
    """All fields of all records of a file that fits in memory."""

    rows: list[tuple[str, dict[str, Any]]]  # Each record's place, such as "line 7", and its values by field.
    reading: str  # How the file was read, such as "CSV, separated by ';', no header".


class Format:
    """A format of corpus files. It is read as a stream of text, unless it has records."""

    title: str
    suffixes: tuple[str, ...] = ()
    magic: tuple[bytes, ...] = ()  # The first bytes of a binary format.
    jumps = False  # It is read at any place, so its files cannot be compressed, and its reader tells of progress.
    divides_itself = False  # Its reader takes the records of any range of bytes, so that workers can share a file.
    has_raw_reading = False  # Although it has `magic`, --input-format text may make sense of it.
    opening: str | None = None  # A pattern for the start of a format of text.
    extra = ""  # Our optional extra that it needs, which installs `modules`.
    modules: tuple[str, ...] = ()
    has_records = False
    has_fields = False  # Its records have named fields.
    fixed_fields: tuple[str, ...] = ()  # Those beside the text, if the format leaves no choice of the text's field.
    is_markup = False  # It is plain text unless --strip-markup is given.
    is_page = False  # It comes with style sheets, scripts and the like.
    is_table = False
    is_dna = False

    def alphabet(self, file: CorpusFile) -> Alphabet | None:
        """Return whether a file of sequences holds DNA or proteins, or None if its start does not tell."""
        return "dna" if self.is_dna else None

    def can_start_anywhere(self, file: CorpusFile) -> bool:
        """Return whether reading can begin at any document's start, without what comes before."""
        return False

    def boundary(self, file: CorpusFile, choice: Choice) -> str | None:
        """Return a pattern after which a document of this text surely starts, so that workers can share it."""
        return None

    def check(self, file: CorpusFile) -> None:
        """Refuse a file that only looks like this format."""

    def glimpse(self, file: CorpusFile, so_far: Choice) -> Glimpse:
        """Return the first values of each field, from which the text's is chosen.

        `so_far` is what the input's earlier files have settled.
        """
        return Glimpse()

    def blocks(self, file: CorpusFile) -> Iterator[bytes]:
        """Yield the text of a format without records, as UTF-8."""
        return file.text.blocks()

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        """Yield the requested records in batches (see `records.batched`), and give broken ones to `file.faults`."""
        raise NotImplementedError

    def whole_records(self, file: CorpusFile, likely_fields: Collection[str]) -> WholeRecords:
        """Read every field, and give broken records to `file.faults`. A table's header may have `likely_fields`."""
        raise NotImplementedError
