"""CSV and TSV as programs and spreadsheets save them: any usual separator, rows above the header, or no header."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from maskmill_pipeline.corpus.decoding import Decoder, Place
from maskmill_pipeline.corpus.faults import RECORD_LIMIT, BrokenRecordError, too_large
from maskmill_pipeline.corpus.records import (
    SAMPLE_RECORDS,
    USUAL_NAMES,
    Records,
    Wanted,
    batched,
    group_of,
    is_prose,
    plain_name,
)

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\0"  # As a separator: commas in a file of one column are text, quoted or not.
_HEAD_LINES, _HEAD_CHARACTERS = 5000, 1 << 20

Row = tuple[int, list[str] | BrokenRecordError]  # With the number of lines before it.


@dataclass(frozen=True)
class _Table:
    separator: str
    header: list[str]
    first_line: int  # Of the header, or of the data if there is none.


def read_csv(decoder: Decoder, wanted: Wanted, tabs: bool) -> Iterator[Records]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * RECORD_LIMIT))
    return batched(_texts(decoder, wanted, "\t" + _SEPARATORS if tabs else _SEPARATORS))


def _texts(decoder: Decoder, wanted: Wanted, separators: str) -> Iterator[tuple[str, int | None]]:
    lines = map(bytes.decode, itertools.chain.from_iterable(decoder.lines()))
    head = _head(lines)
    table = _find_table(decoder, head, wanted, separators)
    rows = (row for row in _rows(decoder, itertools.chain(head, lines), table.separator, table.first_line))
    rows = (row for row in rows if isinstance(row[1], BrokenRecordError) or not _is_header(row[1], table.header))
    if not (first := list(itertools.islice(rows, SAMPLE_RECORDS))):
        return
    whole = [cells for _, cells in first if isinstance(cells, list)]
    samples = {name: [cells[at] for cells in whole if at < len(cells)] for at, name in enumerate(table.header)}
    text, group = wanted.find(decoder.name, samples)
    text_at, group_at, width = table.header.index(text), table.header.index(group or text), len(table.header)
    for line, cells in itertools.chain(first, rows):
        try:
            if isinstance(cells, BrokenRecordError):
                raise cells
            if len(cells) <= max(text_at, group_at) or "".join(cells[width:]).strip():
                raise BrokenRecordError(
                    f"the row has {len(cells)} field(s) and the table {width}; a text with a separator or a line "
                    "break in it needs quotes"
                )
            yield cells[text_at], group_of(cells[group_at], group) if group else None
        except BrokenRecordError as error:
            decoder.faults.broken(Place(decoder, line), error)


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS or len(head) == _HEAD_LINES:
            break
    return head


def _is_header(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Joining files repeats it."""
    return cells[0].strip("\ufeff ") in (header[0], "") and _names(cells) == header


def _names(cells: Sequence[str]) -> list[str]:
    """A column with no name of its own goes by its number."""
    names = [cell.strip("\ufeff").strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return [name if name and name not in names[:at] else str(at + 1) for at, name in enumerate(names)]


def _rows(decoder: Decoder, lines: Iterator[str], separator: str, start: int = 0) -> Iterator[Row]:
    """The rows that hold something, from line `start` on. After a broken one, reading goes on at its second line."""
    lines = itertools.islice(lines, start, None)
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
        cells: list[str] | BrokenRecordError
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=separator != "\t"):
                if "".join(cells).strip("\x1a").strip():
                    yield start, cells
                start, size = start + len(taken), 0
                taken.clear()
            return
        except csv.Error:
            if separator in ("\t", _ONE_COLUMN):  # Many such files quote nothing, so a quote is just text.
                cells = taken[0].rstrip("\r\n").split(separator)
            elif size > RECORD_LIMIT and not decoder.faults.skip:
                raise too_large(f"{Place(decoder, start)} (unless a quote there is never closed)") from None
            else:
                cells = _without_spaces_after_quotes(taken, separator)
        used = len(taken) if isinstance(cells, list) and separator not in ("\t", _ONE_COLUMN) else 1
        yield start, cells
        again.extendleft(reversed(taken[used:]))
        start, size = start + used, 0
        taken.clear()


def _without_spaces_after_quotes(lines: Sequence[str], separator: str) -> list[str] | BrokenRecordError:
    """The one departure from strict CSV that leaves no doubt."""
    padded = re.compile(rf'("(?:[^"]|"")*+") +(?={re.escape(separator)}|[\r\n]*$)')
    try:
        return next(
            csv.reader([padded.sub(r"\1", "".join(lines))], delimiter=separator, strict=True, skipinitialspace=True)
        )
    except csv.Error:
        return BrokenRecordError('a quote is not closed, or one inside a text is not doubled ("")')


def _find_table(decoder: Decoder, head: Sequence[str], wanted: Wanted, separators: str) -> _Table:
    start = 0
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', head[0] if head else ""):
        separators, start = stated[1], 1
    parses = {
        separator: [
            (line, cells)
            for line, cells in itertools.islice(_rows(decoder, iter(head), separator, start), 2 * SAMPLE_RECORDS)
            if isinstance(cells, list)
        ]
        for separator in separators
    }
    known = {plain_name(wanted.text)} if wanted.text and not wanted.text.isdigit() else set(USUAL_NAMES)
    named = [
        _Table(separator, _names(cells), line)
        for separator, rows in parses.items()
        for line, cells in rows[:SAMPLE_RECORDS]
        if known & {plain_name(cell[:100]) for cell in cells} and not any(map(is_prose, cells))
    ]
    even = _most_even(parses)
    if not named or (even and all(_comes_first(even, table) for table in named)):
        return even or _with_header(
            _ONE_COLUMN, list(itertools.islice(_rows(decoder, iter(head), _ONE_COLUMN, start), 1))
        )
    table = min(named, key=lambda table: (table.first_line, -len(table.header)))
    if len(table.header) == 1 and not re.search(f"[{separators}]", head[table.first_line]):
        return _Table(_ONE_COLUMN, table.header, table.first_line)
    return max((one for one in named if one.first_line == table.first_line), key=lambda one: len(one.header))


def _comes_first(upper: _Table, lower: _Table) -> bool:
    """A row with gaps just above a header only titles groups of its columns. pandas leaves a first cell empty."""
    gaps = [upper.header[at : at + 1] in ([], [str(at + 1)]) for at in range(len(lower.header))]
    titles_groups = lower.first_line == upper.first_line + 1 and any(gaps[1:]) and not all(gaps)
    return upper.first_line < lower.first_line and not titles_groups


def _most_even(parses: dict[str, list[tuple[int, list[str]]]]) -> _Table | None:
    """The separator that gives most rows the same width of two or more, if nearly all have it."""
    best, most = None, 0
    for separator, rows in parses.items():
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        for width, count in widths.most_common(1):
            # A title above the table may be padded to its width, but fills only one cell.
            full = [row for row in rows if len(row[1]) == width and sum(bool(c.strip()) for c in row[1]) > 1]
            below = [row for row in rows if full and row[0] >= full[0][0]]
            if full and count > most and count >= 0.8 * len(below) and 2 * count >= min(len(rows), 12):
                best, most = _with_header(separator, full), count
    return best


def _with_header(separator: str, rows: Sequence[Row]) -> _Table:
    line, cells = rows[0] if rows else (0, [])
    assert isinstance(cells, list)
    if any(is_prose(cell) or cell.rstrip().endswith((".", "。")) for cell in cells) or not cells:  # It is data.
        return _Table(separator, [str(at + 1) for at in range(max(1, len(cells)))], line)
    return _Table(separator, _names(cells), line)
