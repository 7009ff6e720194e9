"""What a format of corpus files declares, and an open file of any of them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from maskmill.corpus.decoding import Decoder
from maskmill.corpus.faults import Faults
from maskmill.corpus.formats.choices import Choice, TableShape
from maskmill.corpus.formats.fields import Samples
from maskmill.corpus.records import Records
from maskmill.specs.data import CorpusSettings

_MAGIC_BYTES = 128


class CorpusFile:
    """An open file, with its first bytes (`magic`), the settings for reading it, and the count of its faults."""

    def __init__(self, raw: BinaryIO, settings: CorpusSettings, faults: Faults) -> None:
        self.raw, self.name, self.settings, self.faults = raw, str(raw.name), settings, faults
        self.magic = raw.read(_MAGIC_BYTES)
        self._text: Decoder | None = None
        faults.path = self.name

    @property
    def text(self) -> Decoder:
        """The file's decoder, made on first use. `cached_property` would take one lock for all workers."""
        self._text = self._text or Decoder(self.raw, self.settings.encoding, self.faults)
        return self._text

    def from_start(self, raw: BinaryIO) -> Decoder:
        """Return a second decoder, for a look that neither stops at a fault nor counts it."""
        return Decoder(raw, self.settings.encoding, Faults(skip=True))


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


@dataclass(frozen=True)
class WholeRecords:
    """All fields of all records of a file that fits in memory."""

    rows: list[tuple[str, dict[str, Any]]]  # Each record's place, such as "line 7", and its values by field.
    reading: str  # How the file was read, such as "CSV, separated by ';', no header".


class Format:
    """A format of corpus files. One without fields is read as a stream of text, and the others yield records."""

    title: str
    suffixes: tuple[str, ...] = ()
    magic: bytes | None = None  # The first bytes of a binary format.
    opening: str | None = None  # A pattern for the start of a format of text.
    has_fields = False
    is_table = False
    is_dna = False

    def can_start_anywhere(self, file: CorpusFile) -> bool:
        """Return whether reading can begin at any document's start, without what comes before."""
        return False

    def is_divisible(self, file: CorpusFile) -> bool:
        """Return whether several workers can share the file."""
        return self.can_start_anywhere(file)

    def check(self, file: CorpusFile) -> None:
        """Refuse a file that only looks like this format."""

    def glimpse(self, file: CorpusFile, so_far: Choice) -> Glimpse:
        """Return the first values of each field, from which the text's is chosen.

        `so_far` is what the input's earlier files have settled.
        """
        return Glimpse()

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        """Yield the requested records in batches (see `records.batched`), and give broken ones to `file.faults`."""
        raise NotImplementedError

    def whole_records(self, file: CorpusFile, likely_fields: Collection[str]) -> WholeRecords:
        """Read every field, and give broken records to `file.faults`. A table's header may have `likely_fields`."""
        raise NotImplementedError
