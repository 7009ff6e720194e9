"""CSV and TSV as programs and spreadsheets save them: any usual separator, rows above the header, or no header."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from maskmill.corpus.boundaries import LINE_END
from maskmill.corpus.decoding import Place
from maskmill.corpus.faults import RECORD_LIMIT, BrokenRecordError, too_large
from maskmill.corpus.formats.base import CorpusFile, Format, Glimpse, Request, WholeRecords
from maskmill.corpus.formats.choices import Choice, TableShape
from maskmill.corpus.formats.fields import SAMPLE_RECORDS, USUAL_NAMES, chosen_field, listing, required_field
from maskmill.corpus.formats.tables.rows import (
    PADDED,
    Dialect,
    quote_signs,
    quoted_row_end,
    quoting_of,
    rows_of,
    unclear_quotes,
)
from maskmill.corpus.formats.tables.shape import TableHead, column_names
from maskmill.corpus.records import Record, Records, batched, group_of
from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.storage.folder import is_url

_HEAD_LINES, _HEAD_CHARACTERS = 5000, 1 << 20
_WRONG_QUOTE = 'a quote is not closed, or one inside a text is not doubled ("")'


class Csv(Format):
    title = "CSV"
    suffixes: tuple[str, ...] = (".csv",)
    has_records = has_fields = is_table = True
    _separators = ",;\t|"

    def boundary(self, file: CorpusFile, choice: Choice) -> str | None:
        shape = self._shape_from_start(file, choice)
        if shape.first_line or not shape.separator.isascii():  # A later worker could not tell a title from a row.
            return None
        return quoted_row_end(shape.separator) if choice.quoting and _may_have_quotes(file) else LINE_END

    def glimpse(self, file: CorpusFile, so_far: Choice) -> Glimpse:
        settings, lines = file.settings, file.text.lines()
        first_lines = _first_lines(lines)
        head = self._head(file, first_lines)
        names = [settings.text_field] if settings.text_field and not settings.text_field.isdigit() else USUAL_NAMES
        shape = head.named([*names, *so_far.header_names]) if settings.header is not False else None
        shape = shape or (so_far.headerless and head.like(so_far.headerless)) or head.unnamed(settings.header)
        signs = quote_signs(itertools.chain(first_lines, lines), shape)
        quoting = quoting_of(signs, shape.separator) if settings.quoting is None else settings.quoting
        dialect = Dialect(shape.separator, bool(quoting), strict=not signs[PADDED])
        rows = (cells for _, cells, _ in _data_rows(iter(first_lines), shape, dialect) if cells)
        sample = list(itertools.islice(rows, SAMPLE_RECORDS))
        samples = {name: [row[at] for row in sample if at < len(row)] for at, name in enumerate(shape.columns)}
        return Glimpse(samples if sample else {}, shape, signs)

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        return batched(self._texts(file, request), file.faults)

    def whole_records(self, file: CorpusFile, likely_fields: Collection[str]) -> WholeRecords:
        settings, lines = file.settings, list(file.text.lines())
        head = self._head(file, _first_lines(iter(lines)))
        shape = (head.named(likely_fields) if settings.header is not False else None) or head.unnamed(settings.header)
        signs = quote_signs(lines, shape)
        if (quoting := quoting_of(signs, shape.separator) if settings.quoting is None else settings.quoting) is None:
            raise unclear_quotes(file.name)
        dialect, rows = Dialect(shape.separator, quoting, strict=not signs[PADDED]), []
        for line, cells, own_lines in _data_rows(iter(lines), shape, dialect):
            try:
                values = dict(zip(shape.columns, _checked(cells, shape, needed=1), strict=False))
                rows.append((f"line {line + 1:,}", values))
            except BrokenRecordError as error:
                file.faults.broken(Place(file.text, line), error, len(own_lines[0]))
        return WholeRecords(rows, ", ".join([self.title, *shape.described(quoting)]))

    def _head(self, file: CorpusFile, lines: Sequence[str]) -> TableHead:
        stated = file.settings.separator
        return TableHead(file.name, lines, [stated] if stated else self._separators)

    def _shape(self, file: CorpusFile, lines: Sequence[str], choice: Choice) -> TableShape:
        """Look up the input's choice in this file. Nothing is guessed here."""
        head = self._head(file, lines)
        if file.settings.header:
            return head.named(choice.header_names) or head.unnamed(has_header=True)
        if shape := head.named(choice.header_names) or (choice.headerless and head.like(choice.headerless)):
            return shape
        expected = f"a header with {listing(choice.header_names)}" if choice.header_names else "the same columns"
        raise InputError(
            f"{file.name} does not have {expected}, as the other tables of its input have.",
            "Give it as an input of its own, or leave it out.",
        )

    def _shape_from_start(self, file: CorpusFile, choice: Choice) -> TableShape:
        with file.text.again() as from_start:
            return self._shape(file, _first_lines(from_start.lines()), choice)

    def _texts(self, file: CorpusFile, request: Request) -> Iterator[Record]:
        choice, group, lines = request.choice, request.group_field, file.text.lines()
        first_lines = _first_lines(lines)
        is_shared = file.text.is_restricted
        shape = self._shape_from_start(file, choice) if is_shared else self._shape(file, first_lines, choice)
        dialect = Dialect(shape.separator, choice.quoting, strict=not choice.spaces_after_quotes)
        rows = _data_rows(itertools.chain(first_lines, lines), shape, dialect, is_continued=request.owned.start > 0)
        if (first := next(rows, None)) is None:
            return
        columns = shape.columns
        text_at = columns.index(chosen_field(file.name, columns, choice.text_fields))
        group_at = columns.index(required_field(file.name, columns, group, "split_by")) if group else text_at
        kept = request.kept_among(columns)
        for line, cells, own_lines in itertools.chain([first], rows):
            try:
                if cells is None and sum(map(len, own_lines)) > RECORD_LIMIT and not file.faults.skip:
                    raise too_large(f"{Place(file.text, line)} (unless a quote there is never closed)")
                cells = _checked(cells, shape, needed=max(text_at, group_at) + 1)
                values = None if request.kept_fields is None else _cells_named(kept, columns, cells)
                yield cells[text_at].encode(), group_of(cells[group_at], group) if group else None, values
            except BrokenRecordError as error:
                size = sum(map(len, own_lines)) if cells else len(own_lines[0])
                file.faults.broken(Place(file.text, line), error, size)


class Tsv(Csv):
    title = "TSV"
    suffixes = (".tsv", ".tab")
    opening = r'(?i)\s*((\w*\t)+"?text"?[\t\r\n]|"?text"?\t)'  # A spreadsheet's "Unicode text" is named .txt.
    _separators = "\t,;|"


def _may_have_quotes(file: CorpusFile) -> bool:
    """Look for a quote in a plain file on a disk. Going through any other would take long."""
    if file.unpacked.is_packed or is_url(file.name):
        return True
    with file.unpacked.again() as whole:
        return any(b'"' in block for block in whole.uncounted_blocks())


def _checked(cells: list[str] | None, shape: TableShape, needed: int) -> list[str]:
    """Return a row's cells, unless it has a wrong quote, fewer cells than are needed, or more than its table."""
    if cells is None:
        raise BrokenRecordError(_WRONG_QUOTE, Phrase("{quoting} takes all quotes as text.", quoting=False))
    if len(cells) < needed or "".join(cells[len(shape.columns) :]).strip():
        raise BrokenRecordError(
            f"the row has {len(cells)} field(s) and the table {len(shape.columns)}; a text with a separator or "
            "a line break in it needs quotes"
        )
    return cells


def _cells_named(names: Sequence[str | None], columns: Sequence[str], cells: Sequence[str]) -> list[str | None]:
    row = dict(zip(columns, cells, strict=False))
    return [row.get(name) if name else None for name in names]


def _first_lines(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS or len(head) == _HEAD_LINES:
            break
    return head


def _data_rows(
    lines: Iterator[str], shape: TableShape, dialect: Dialect, is_continued: bool = False
) -> Iterator[tuple[int, list[str] | None, list[str]]]:
    """Return the rows without the header, also where joining files has repeated it."""
    rows = rows_of(lines, dialect, shape.first_line)
    if not shape.has_header:
        return rows
    if not is_continued:
        next(rows, None)
    starts = (shape.columns[0], "")
    return (
        row
        for row in rows
        if not (row[1] and row[1][0].strip('\ufeff "') in starts and column_names(row[1]) == shape.columns)
    )
