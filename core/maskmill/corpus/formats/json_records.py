"""JSON Lines, and the other shapes in which JSON holds records. Only JSON Lines is shared among workers."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from maskmill.corpus.boundaries import LINE_END
from maskmill.corpus.decoding import Decoder
from maskmill.corpus.faults import BrokenRecordError
from maskmill.corpus.formats.base import CorpusFile, Format, Glimpse, Request, WholeRecords
from maskmill.corpus.formats.choices import Choice
from maskmill.corpus.formats.fields import SAMPLE_RECORDS, chosen_field, field_named, required_field
from maskmill.corpus.formats.json_walk import JsonWalk, has_one_record_a_line
from maskmill.corpus.records import Record, Records, batched, group_of, text_of

_BARE = "value"  # The field of a record that is only a string, or a list of them.
_MISSING = object()
_SAMPLE_CHARACTERS = 2 << 20
_DEEPEST, _MOST_COLUMNS = 32, 20


class Json(Format):
    title = "JSON"
    suffixes = (".jsonl", ".ndjson", ".json")
    opening = r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'
    has_records = has_fields = True

    def can_start_anywhere(self, file: CorpusFile) -> bool:
        return file.text.can_seek and has_one_record_a_line(file.text.head)

    def boundary(self, file: CorpusFile, choice: Choice) -> str | None:
        return LINE_END if has_one_record_a_line(file.text.head) else None

    def glimpse(self, file: CorpusFile, so_far: Choice) -> Glimpse:
        return Glimpse(_samples(file.text, [file.settings.text_field or "text"]))

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        return batched(_texts(file, request), file.faults)

    def whole_records(self, file: CorpusFile, likely_fields: Collection[str]) -> WholeRecords:
        walk, rows = JsonWalk(file.text), []
        for path, value in walk:
            try:
                rows += _whole_records_in(_as_record(path, value))
            except BrokenRecordError as error:
                file.faults.broken(walk, error, walk.record_size)
        return WholeRecords([(f"record {number:,}", row) for number, row in enumerate(rows, 1)], self.title)


def _whole_records_in(record: Any) -> list[dict[str, Any]]:
    """Return the records in one value, which are many if its fields lie inside an array."""
    columns = {name: _values_at(record, name) for name in dict(_leaves(record))}
    count = max(map(len, columns.values()), default=0)
    full = {name: values for name, values in columns.items() if len(values) == count}
    rows = (zip(full, values, strict=True) for values in zip(*full.values(), strict=True))
    return [{name: value for name, value in row if value is not _MISSING} for row in rows]


def _texts(file: CorpusFile, request: Request) -> Iterator[Record]:
    walk, field, group = JsonWalk(file.text), "", None
    kept = request.kept_fields and [field_named(request.choice.fields, name) or name for name in request.kept_fields]
    is_flat = not request.group_field and not any("." in name for name in kept or ())
    for path, value in walk:
        try:
            if not field:
                field, group = _fields(file, request, value)
            if is_flat and not path and type(value) is dict and type(text := value.get(field)) is str:
                data = text.encode() if text.isascii() else text_of(text, field)
                yield data, None, kept and [value.get(name) for name in kept]
            elif not path or f"{field}.".startswith(f"{path}."):
                yield from _texts_in(_as_record(path, value), field, group, kept, walk, file)
        except BrokenRecordError as error:
            file.faults.broken(walk, error, walk.record_size)


def _fields(file: CorpusFile, request: Request, first: Any) -> tuple[str, str | None]:
    """Return this file's spelling of the text field and the group field."""
    chosen, group = request.choice.text_fields, request.group_field
    if len(chosen) == 1 and isinstance(first, dict) and chosen[0] in first and (not group or group in first):
        return chosen[0], group
    with file.text.again() as from_start:  # So that all spans of the file agree.
        names = _samples(from_start, chosen)
    if not names:
        raise BrokenRecordError("the record has no fields")
    return chosen_field(file.name, names, chosen), group and required_field(file.name, names, group, "split_by")


def _texts_in(
    record: Any, field: str, group: str | None, kept: Sequence[str] | None, walk: JsonWalk, file: CorpusFile
) -> Iterator[Record]:
    """Yield the records in one value, which are many if the field lies inside an array."""
    texts = _values_at(record, field)
    groups = _values_at(record, group) if group else [None]
    if len(groups) != len(texts):
        groups = (groups if len(groups) == 1 else [_MISSING]) * len(texts)
    columns = [_kept_column(_values_at(record, name), len(texts)) for name in kept or ()]
    for number, (text, owner) in enumerate(zip(texts, groups, strict=True), 1):
        try:
            for name, value in ((field, text), (group, owner)):
                if value is _MISSING:
                    raise BrokenRecordError(f"the record has no {name!r}")
            values = None if kept is None else [column[number - 1] for column in columns]
            yield text_of(text, field), group_of(owner, group) if group else None, values
        except BrokenRecordError as error:
            cause = f"in its record {number:,}, {error}" if len(texts) > 1 else error
            file.faults.broken(walk, cause, walk.record_size // len(texts))


def _kept_column(found: list[Any], count: int) -> list[Any]:
    """Return a value for each of `count` records. They share a field that lies outside their array."""
    values = [None if value is _MISSING else value for value in found]
    if len(values) == count:
        return values
    return [values[0] if len(values) == 1 else values or None] * count


class _Columns(dict[str, Any]):
    """One record whose fields go by number. Any other object with numbers as keys holds rows."""


def _as_record(path: str, value: Any) -> Any:
    """Give a value the shape in which a dotted name finds its fields."""
    if isinstance(value, list) and not _rows_of(value):
        columns = _Columns((str(number), cell) for number, cell in enumerate(value[:_MOST_COLUMNS], 1))
        value = {_BARE: value, **columns} if all(isinstance(cell, str) for cell in value) else columns
    if path:
        return {path: value}
    if isinstance(value, str):
        return {_BARE: value}
    if not isinstance(value, dict | list):
        raise BrokenRecordError("the record is not a JSON object")
    if isinstance(value, list):
        return value
    names, rows = value.get("columns"), value.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return [_Columns(zip(map(str, names), row, strict=False)) for row in rows]  # pandas' orient="split".
    if (cells := _rows_of(value)) and not any(isinstance(cell, dict) for cell in cells):
        return _Columns(value) if len(cells) <= _MOST_COLUMNS else {_BARE: value}
    return value


def _rows_of(value: Any) -> Collection[Any] | None:
    """Return the members of an array of objects, or of an object whose keys number its rows, as pandas writes."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return value
    if type(value) is dict and value and all(map(str.isdigit, value)):
        return value.values()
    return None


def _values_at(value: Any, field: str, depth: int = 0) -> list[Any]:
    if depth > _DEEPEST:
        return [_MISSING]
    if isinstance(value, dict) and field:
        for key in [field] if field in value else value:
            if f"{field}.".startswith(f"{key}."):
                return _values_at(value[key], field[len(key) + 1 :], depth + 1)
    if (rows := _rows_of(value)) is not None:
        return [found for row in rows for found in _values_at(row, field, depth + 1)]
    if field:
        return [] if value == [] else [_MISSING]
    return [value]


def _leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    if depth > _DEEPEST:
        return
    if (rows := _rows_of(value)) is not None:
        for row in itertools.islice(rows, SAMPLE_RECORDS):
            yield from _leaves(row, path, depth + 1)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}" if path else key, depth + 1)
    else:
        yield path, value


def _samples(decoder: Decoder, hoped_for: Collection[str]) -> dict[str, list[Any]]:
    """Return the first values of each field. Where one huge object holds the columns in turn, all are passed."""
    samples: dict[str, list[Any]] = defaultdict(list)
    walk, taken, sizes = JsonWalk(decoder), defaultdict[str, int](int), defaultdict[str, int](int)
    for path, value in walk:
        if taken[path] < SAMPLE_RECORDS and sizes[path] < _SAMPLE_CHARACTERS:
            try:
                for name, leaf in _leaves(_as_record(path, value)):
                    samples[name].append(leaf)
            except BrokenRecordError:
                continue
            taken[path] += 1
            sizes[path] += walk.record_size
        elif not path or isinstance(value, dict) or any(field_named([path], name) for name in hoped_for):
            break
    return samples
