"""Finding a table's separator and its header in its first lines. Where two readings are possible, we ask."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from maskmill.corpus.formats.choices import TableShape
from maskmill.corpus.formats.fields import is_prose, plain_name
from maskmill.corpus.formats.tables.rows import Dialect, rows_of
from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting
from maskmill.specs.data import ONE_COLUMN, SEPARATOR_NAMES

_ROWS, _MOST_TITLES = 40, 20
_NUMBER = re.compile(r"[-+]?[\d.,:/-]*\d")
_HEADING_WORD = re.compile(
    r"(?i)\b(id|no|name|date|time|type|label|class|category|score|rating|title|text|content|body|summary|abstract|"
    r"description|comment|review|message|note|report|question|answer|response|post|tweet|sentence|number|url)s?\b"
)


class _Row(NamedTuple):
    line: int
    cells: list[str]


class TableHead:
    """The first lines of a table, and the separators to try on them, the likeliest first."""

    def __init__(self, path: str, lines: Sequence[str], separators: Sequence[str]) -> None:
        self._path, self._lines, self._start = path, lines, 0
        if stated := re.fullmatch(r'"?sep=(.)"?\s*', lines[0] if lines else ""):  # Excel's own note.
            separators, self._start = [stated[1]], 1
        self._separators = separators
        self._parsed: dict[str, list[_Row]] = {}

    def _rows(self, separator: str) -> list[_Row]:
        """Return the first rows. One with a wrong quote is split plainly, as what quotes mean is not yet known."""
        if separator not in self._parsed:
            rows = itertools.islice(rows_of(self._lines, Dialect(separator), self._start), _ROWS)
            plain = Dialect(separator, strict=False)
            found = (_Row(line, cells or next(plain.parse(own[:1]))) for line, cells, own in rows)
            self._parsed[separator] = [row for row in found if _filled(row.cells)]
        return self._parsed[separator]

    def named(self, names: Collection[str]) -> TableShape | None:
        """Return the shape whose header has one of these names, with nothing but titles above it."""
        wanted = set(map(plain_name, names))
        found = []
        for separator in self._separators:
            rows = self._rows(separator)
            for index, row in enumerate(rows[:_MOST_TITLES]):
                if wanted & {plain_name(cell[:100]) for cell in row.cells} and not any(map(is_prose, row.cells)):
                    if _are_titles(rows[:index], row):
                        found.append(TableShape(separator, column_names(row.cells), True, row.line))
                    break
            if found and found[-1].first_line == self._start and len(found[-1].columns) > 1:
                break
        if not found:
            return None
        shape = min(found, key=lambda shape: (shape.first_line, -len(shape.columns)))
        if len(shape.columns) > 1 or any(each in self._lines[shape.first_line] for each in self._separators):
            return shape
        above = "".join(self._lines[self._start : shape.first_line])
        if above and (even := self._most_even()) and even in above:
            return None  # A line of the data happens to be that word.
        return TableShape(ONE_COLUMN, shape.columns, True, shape.first_line)

    def like(self, shape: TableShape) -> TableShape | None:
        """Return the shape of another file without a header, if this one's rows fit it."""
        full = _full_rows(self._rows(shape.separator), len(shape.columns))
        return TableShape(shape.separator, shape.columns, False, full[0].line) if full else None

    def unnamed(self, has_header: bool | None) -> TableShape:
        """Return the shape that the rows themselves show."""
        separator = self._separator(has_header)
        rows = self._rows(separator)
        width = Counter(len(row.cells) for row in rows).most_common(1)[0][0] if rows else 1
        if not (rows := _full_rows(rows, _usual_width(rows)[0] or width) or rows):
            return TableShape(separator, ("1",), False)
        if has_header is not False and _names_groups(rows):
            rows = rows[1:]
        if has_header is None and (has_header := _is_header(rows[0].cells, [row.cells for row in rows[1:]])) is None:
            raise InputError(
                f"{self._path}, line {rows[0].line + 1}: {self._lines[rows[0].line].strip()[:80]!r} may be a header "
                "or the first row.",
                Phrase("Say which with {} or {}.", Setting("header", True), Setting("header", False)),
            )
        numbers = tuple(str(at + 1) for at in range(len(rows[0].cells)))
        return TableShape(separator, column_names(rows[0].cells) if has_header else numbers, has_header, rows[0].line)

    def _separator(self, has_header: bool | None) -> str:
        if len(self._separators) == 1:
            return self._separators[0]
        if not (separator := self._most_even()):
            uneven = next((each for each in self._separators if self._follows_a_key(each)), None)
            if uneven:
                raise self._two_readings(uneven)
            return ONE_COLUMN
        rows = [row.cells for row in _full_rows(self._rows(separator), _usual_width(self._rows(separator))[0])]
        text = "".join(self._lines[self._start :][:_ROWS])
        is_punctuation = separator in ",;" and not re.search(rf"{separator}(?! )(?<!\d,(?=\d{{3}}\b))", text)
        if not is_punctuation or any(
            all(map(_NUMBER.fullmatch, column)) for column in zip(*rows[1:] or rows, strict=True)
        ):
            return separator
        # A space follows each one, as in prose.
        if all(" " not in row[0] for row in rows):
            if has_header or _is_header(rows[0], rows[1:]):
                return separator
        elif all(cell[:1].islower() for row in rows for cell in row[1:]):
            return ONE_COLUMN
        raise self._two_readings(separator)

    def _two_readings(self, separator: str) -> InputError:
        shown = "tab" if separator == "\t" else f"'{separator}'"
        name = next((name for name, each in SEPARATOR_NAMES.items() if each == separator), separator)
        return InputError(
            f"{self._path}: each line may be one text, or columns with {shown} between them.",
            Phrase("Say which with {separator} or {}.", Setting("separator", name), separator=ONE_COLUMN),
        )

    def _follows_a_key(self, separator: str) -> bool:
        """Return whether nearly every line starts with one word and this separator, with no space after it."""
        lines = [line for line in self._lines[self._start :][:_ROWS] if line.strip()]
        keyed = sum(bool(re.match(rf'[^\s"]+{re.escape(separator)}\S', line)) for line in lines)
        return keyed > 0.8 * len(lines)

    def _most_even(self) -> str | None:
        """Return the separator that gives most rows the same width of two or more, if nearly all have it."""
        best, most = None, 0
        for separator in self._separators:
            rows = self._rows(separator)
            width, count = _usual_width(rows)
            if count > most and (full := _full_rows(rows, width)):
                below = [row for row in rows if row.line >= full[0].line]
                if count >= 0.8 * len(below) and 2 * count >= min(len(rows), 12):
                    best, most = separator, count
        return best


def column_names(cells: Sequence[str]) -> tuple[str, ...]:
    """Return the names in a header's cells. A column with no name of its own goes by its number."""
    names = [cell.strip("\ufeff").strip() for cell in cells]
    while len(names) > 1 and not names[-1]:
        names.pop()
    return tuple(name if name and name not in names[:at] else str(at + 1) for at, name in enumerate(names))


def _usual_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """Return the commonest width of two or more, and the rows that have it."""
    return (Counter(len(row.cells) for row in rows if len(row.cells) > 1).most_common(1) or [(0, 0)])[0]


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _full_rows(rows: Sequence[_Row], width: int) -> list[_Row]:
    """Return the rows of this width, without titles, which may be padded to it but fill only their first cell."""
    return [row for row in rows if len(row.cells) == width and (width == 1 or _filled(row.cells[1:]))]


def _names_groups(rows: Sequence[_Row]) -> bool:
    """Return whether the first row has gaps and stands just above a header, as names of groups of columns do."""
    if len(rows) < 3 or _filled(rows[0].cells) >= _filled(rows[1].cells) or any(map(is_prose, rows[0].cells)):
        return False
    return bool(_is_header(rows[1].cells, [row.cells for row in rows[2:]]))


def _are_titles(above: Sequence[_Row], header: _Row) -> bool:
    """Return whether the rows above a header are titles or notes, which fill fewer cells than it, or other ones."""
    if _filled(header.cells) == 1:
        return len(above) <= 3
    width = len(header.cells)
    return not any(len(row.cells) == width and _filled(row.cells[1:]) == width - 1 for row in above)


def _is_header(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool | None:
    """Return whether the first row is a header, or None if it could as well be data."""
    cells, rest = [cell.strip() for cell in first], [row for row in rest if len(row) == len(first)]
    columns = [[row[at].strip() for row in rest] for at in range(len(cells))]
    if any(is_prose(cell) or cell.endswith((".", "。", "!")) for cell in cells):
        return False
    if not rest:  # An export without rows is only its header.
        return not any(_NUMBER.fullmatch(cell) or (" " in cell and not _HEADING_WORD.search(cell)) for cell in cells)
    numeric = [at for at, column in enumerate(columns) if all(map(_NUMBER.fullmatch, column))]
    if cells == [str(at) for at in range(len(cells))] or cells == ["", *map(str, range(len(cells) - 1))]:
        return True  # pandas numbers the columns that have no name.
    if numeric:
        return not any(_NUMBER.fullmatch(cells[at]) for at in numeric)
    if any(cell and cell in column for cell, column in zip(cells, columns, strict=True)):
        return False  # A label that comes again.
    has_longer_cells = any(" " in cell or is_prose(cell) for column in columns for cell in column)
    if all(_HEADING_WORD.search(cell) or (has_longer_cells and " " not in cell) for cell in cells):
        return True
    # A header is written in one style. A row that has capitals just where the others have them is one of those.
    capitals = [[cell[:1].isupper() for cell in row] for row in (first, *rest)]
    return False if len(set(capitals[0])) > 1 and all(row == capitals[0] for row in capitals) else None
