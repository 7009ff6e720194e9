"""The rows of a table, as the `csv` module parses them, and the signs of whether its quotes are CSV's or text."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from maskmill.corpus.faults import RECORD_LIMIT
from maskmill.corpus.formats.choices import TableShape
from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting
from maskmill.specs.data import ONE_COLUMN

# What a row that has a quote at the start of a field can show.
ESCAPED = "escaped"  # Its quotes hold a separator, a line break or a doubled quote, so a program wrote them.
WRAPPED = "wrapped"  # They merely stand around a field.
STRAY = "stray"  # They are not valid CSV.
MERGING = "merging"  # They are valid, but join lines that each look like a row of their own.
PADDED = "padded"  # Spaces follow a closing quote.
_NO_ROWS = ("", "\x1a", "```")  # With the end-of-file mark of DOS, and the fence of a table copied from a chat.
_ENOUGH_SIGNS, _MOST_CHARACTERS = 200, 16 << 20


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: bool = True
    strict: bool = True

    def parse(self, lines: Iterable[str]) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), 2 * RECORD_LIMIT))
        return csv.reader(
            lines,
            delimiter="\udc00" if self.separator == ONE_COLUMN else self.separator,  # No text holds a surrogate.
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            strict=self.strict,
            skipinitialspace=self.separator in ",;|",
        )


def rows_of(
    lines: Iterable[str], dialect: Dialect, first: int = 0
) -> Iterator[tuple[int, list[str] | None, list[str]]]:
    """Yield each row that holds something, from line `first` on: the lines before it, its cells, and its own lines.

    A row with a wrong quote has no cells. Reading goes on at its second line, so that it swallows no sound row.
    """
    lines = itertools.islice(lines, first, None)
    again: deque[str] = deque()
    taken: list[str] = []
    size = 0

    def feed() -> Iterator[str]:
        nonlocal size
        while size <= RECORD_LIMIT and (line := again.popleft() if again else next(lines, "")):
            taken.append(line)
            size += len(line)
            yield line

    while True:
        try:
            for cells in dialect.parse(feed()):
                if "".join(cells).strip() not in _NO_ROWS:
                    yield first, cells, taken
                first, size, taken = first + len(taken), 0, []
            return
        except csv.Error:
            yield first, None, taken
        again.extendleft(reversed(taken[1:]))
        first, size, taken = first + 1, 0, []


def quoted_row_end(separator: str) -> str:
    """Return a pattern for the end of a row that is one whatever came before, although fields may hold line ends.

    An odd run of quotes that cannot open a field either closes one or is text, so what follows it is outside quotes.
    The rest of its line is then fields without a quote, or with a pair round them.
    """
    mark = "" if separator == ONE_COLUMN else re.escape(separator)
    later_fields = mark and rf'(?:{mark}(?:"(?:[^"\r\n]|"")*+"|[^"\r\n{mark}]*+))*+'
    return rf'[^"\r\n {mark}]"(?:"")*+{later_fields}\r?\n'


def quote_signs(lines: Iterable[str], shape: TableShape) -> Counter[str]:
    """Count what the table's first quoted rows show."""
    signs: Counter[str] = Counter()
    separator, size = "\n" if shape.is_one_column else shape.separator, 0
    opens = re.compile(rf'(^|{re.escape(separator)}) *"').search
    padded = re.compile(rf'( *("([^"]|"")*+"|[^"{re.escape(separator)}]*+) *({re.escape(separator)}|\r?\n|\Z))++')
    for _, cells, own in rows_of(lines, Dialect(shape.separator), shape.first_line):
        size += sum(map(len, own))
        if '"' in own[0] and opens(own[0]):
            if cells is None:
                signs[PADDED if padded.fullmatch("".join(own)) else STRAY] += 1
            elif len(own) > 1 and _are_rows(own, shape):
                signs[MERGING] += 1
            else:
                is_needed = len(own) > 1 or '""' in own[0] or any(separator in cell for cell in cells)
                signs[ESCAPED if is_needed else WRAPPED] += 1
        if signs.total() >= _ENOUGH_SIGNS or size > _MOST_CHARACTERS:
            break
    return signs


def _are_rows(lines: Sequence[str], shape: TableShape) -> bool:
    """Return whether each line has all columns, and one column holds a short key in all, as ids and labels do."""
    rows = [line.rstrip("\r\n").split(shape.separator) for line in lines]
    if shape.is_one_column or any(len(row) != len(shape.columns) for row in rows):
        return False
    return any(all(re.fullmatch(r'[^\s"]+', cell) for cell in column) for column in zip(*rows, strict=True))


def quoting_of(signs: Counter[str], separator: str) -> bool | None:
    """Return whether quotes are CSV's, or None if the signs allow both readings.

    Files of tabs or of one column often quote nothing. Any other is broken if it has a stray quote.
    """
    may_be_plain = separator in ("\t", ONE_COLUMN)
    sure, against = signs[ESCAPED] + signs[PADDED], signs[MERGING] + (signs[STRAY] if may_be_plain else 0)
    if not against:
        return bool(signs.total()) or not may_be_plain
    if sure > against:
        return True
    return False if may_be_plain and signs[STRAY] > 10 * sure else None


def unclear_quotes(path: str) -> InputError:
    return InputError(
        f"{path}: its quotes may enclose fields, and so join lines, or be part of the text.",
        Phrase("Say which with {} or {}.", Setting("quoting", True), Setting("quoting", False)),
    )
