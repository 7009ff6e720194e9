"""How an input is read. It is chosen once, in the command, and every worker is handed the same choice."""

from dataclasses import dataclass

from maskmill.corpus.formats.fields import listing
from maskmill.specs.data import ONE_COLUMN


@dataclass(frozen=True)
class TableShape:
    separator: str
    columns: tuple[str, ...]  # A column without a name goes by its number.
    has_header: bool
    first_line: int = 0  # Where the header is, or else the first row. Lines above it are titles.

    @property
    def is_one_column(self) -> bool:
        return self.separator == ONE_COLUMN

    def described(self, quoting: bool) -> list[str]:
        """Return what the user is told of how the table is read."""
        shown = "tabs" if self.separator == "\t" else repr(self.separator)
        parts = ["one column" if self.is_one_column else f"separated by {shown}"]
        if self.has_header:
            parts.append(f"header on line {self.first_line + 1} ({listing(self.columns[:6])})")
        else:
            parts.append(f"no header, from line {self.first_line + 1}" if self.first_line else "no header")
        return parts if quoting else [*parts, "quotes as text"]


@dataclass(frozen=True)
class Choice:
    text_fields: tuple[str, ...] = ()  # Several only if the input's files have different fields.
    header_names: tuple[str, ...] = ()  # A table's header is the row that has one of these.
    headerless: TableShape | None = None  # The shape of the tables which have no such row.
    quoting: bool = True
    spaces_after_quotes: bool = False
    unpacking_bytes: int = 0  # The memory that unpacking one file may take.
    descriptions: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()  # All that the survey saw, up to some hundreds.
    company: tuple[str, ...] = ()  # What its archives hold, which decides which of their members are not corpus.
