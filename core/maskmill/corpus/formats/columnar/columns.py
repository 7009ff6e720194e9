"""From a batch of Arrow's columns to records."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from maskmill.corpus.faults import RECORD_LIMIT, BrokenRecordError, too_large
from maskmill.corpus.formats.base import CorpusFile, Request
from maskmill.corpus.formats.fields import SAMPLE_RECORDS, chosen_field, required_field
from maskmill.corpus.records import Record, Records, batched, group_of, text_of
from maskmill.corpus.unpacking import is_damage
from maskmill.numeric.arrays import Array

USUAL_BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Wanted:
    """A file's names for the columns that are asked for."""

    text: str
    group: str | None
    kept: Sequence[str | None] | None

    @staticmethod
    def of(file: CorpusFile, names: Sequence[str], request: Request) -> "Wanted":
        return Wanted(
            chosen_field(file.name, names, request.choice.text_fields),
            request.group_field and required_field(file.name, names, request.group_field, "split_by"),
            None if request.kept_fields is None else request.kept_among(names),
        )

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name in (self.text, self.group, *(self.kept or ())) if name))


@contextlib.contextmanager
def noting_damage(file: CorpusFile, lost_bytes: int = 0, counts: bool = False) -> Iterator[None]:
    """Stop at Arrow's errors, or when skipping count `lost_bytes`, and with `counts` the file too."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, UnicodeDecodeError) as error:
        if not is_damage(error):
            raise
        file.faults.cut_off(file.name, error, lost_bytes, counts)


def flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return is_text(kind.value_type)
    return str(kind) in ("string", "large_string", "string_view")


def first_values(column: pa.Array) -> list[Any]:
    """Return the starts of a column's first values, from which the survey tells whether it holds the text."""
    values: list[Any] = []
    for scalar in column[:SAMPLE_RECORDS]:
        with contextlib.suppress(UnicodeDecodeError):
            value = scalar.values[:8].to_pylist() if getattr(scalar, "values", None) else scalar.as_py()
            values.append(value[:400] if isinstance(value, str) else value)
    return values


def records_of(file: CorpusFile, first_row: int, columns: dict[str, pa.Array], wanted: Wanted) -> Iterator[Records]:
    """Yield the rows in batches of about a megabyte of text."""
    column = columns[wanted.text]
    is_coded = pa.types.is_dictionary(column.type)
    strings = column.dictionary if is_coded else column
    is_plain = str(strings.type) in ("string", "large_string") and len(strings) and not wanted.group
    if not (is_plain and all(map(_is_valid, columns.values()))):
        yield from batched(_row_by_row(file, first_row, columns, wanted), file.faults)
        return
    sizes = sizes_of(strings)[column.indices.fill_null(0).to_numpy()] if is_coded else sizes_of(strings)
    if (oversized := np.flatnonzero(sizes > RECORD_LIMIT)).size:
        raise too_large(f"{file.name}, row {first_row + oversized[0] + 1:,}")
    firsts = np.unique((np.cumsum(sizes) - sizes) // USUAL_BATCH_BYTES, return_index=True)[1].tolist()
    for first, last in itertools.pairwise([*firsts, len(column)]):
        part = column[first:last].dictionary_decode() if is_coded else column[first:last]
        kept = [columns[name][first:last].to_pylist() if name else [None] * len(part) for name in wanted.kept or ()]
        data = np.frombuffer(memoryview(part.buffers()[2] or b"").toreadonly(), np.uint8)
        yield Records(data, _offsets_of(part), None, kept)


def _is_valid(column: pa.Array) -> bool:
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _coded_size(scalar: Any) -> int:
    """Return the bytes that a list of coded values stands for, and 0 for any other value."""
    values = getattr(scalar, "values", None)
    if values is None or not pa.types.is_dictionary(values.type):
        return 0
    return int(sizes_of(values.dictionary)[values.indices.drop_null().to_numpy()].sum())


def sizes_of(dictionary: pa.Array) -> Array:
    if str(dictionary.type).removeprefix("large_") not in ("string", "binary"):
        return np.zeros(len(dictionary), np.int64)
    return np.diff(_offsets_of(dictionary))


def _offsets_of(column: pa.Array) -> Array:
    width = np.int64 if str(column.type).startswith("large_") else np.int32
    return np.frombuffer(column.buffers()[1], width)[column.offset :][: len(column) + 1].astype(np.int64)


def _row_by_row(file: CorpusFile, first_row: int, columns: dict[str, pa.Array], wanted: Wanted) -> Iterator[Record]:
    text, group = wanted.text, wanted.group
    for row, scalar in enumerate(columns[text]):
        place = f"{file.name}, row {first_row + row + 1:,}"
        try:
            if _coded_size(scalar) > RECORD_LIMIT:
                raise too_large(place)
            value = scalar.as_py()
            data = text_of(value.decode() if isinstance(value, bytes) else value, text)
            if len(data) > RECORD_LIMIT:
                raise too_large(place)
            kept = wanted.kept and [columns[name][row].as_py() if name else None for name in wanted.kept]
            yield data, group_of(columns[group][row].as_py(), group) if group else None, kept
        except BrokenRecordError as error:
            file.faults.broken(place, error)
        except UnicodeDecodeError:
            file.faults.broken(place, "the value is not valid UTF-8")
