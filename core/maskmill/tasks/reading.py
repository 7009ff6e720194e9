"""From a task's files to its checked rows. Every choice that is made for the user is printed."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from maskmill.corpus.faults import BrokenRecordError, Faults
from maskmill.corpus.formats.base import WholeRecords
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import shortened
from maskmill.specs.tasks import TaskKind, TaskSettings, as_probe_options
from maskmill.specs.training import TrainingSettings
from maskmill.tasks.dividing import divide
from maskmill.tasks.files import read_records
from maskmill.tasks.layout import LIKELY_FIELDS, Columns, Layout, choose_layout
from maskmill.tasks.task import Row, Task
from maskmill.tasks.values import as_name, as_number, is_missing


def read_task(
    path: str, test: str | None, settings: TaskSettings, seed: int, listener: Listener, finetune: bool = False
) -> Task:
    """Read a task, and its test file if it has one. The layout is chosen from the first, and holds for both."""
    stated = [name for name in (*settings.text_field, settings.label_field) if name and not name.isdecimal()]
    layout, parts = None, []
    for name in filter(None, [path, test]):
        faults = Faults(skip=settings.on_error == "skip")
        records = read_records(name, settings, [*stated, *LIKELY_FIELDS], faults)
        if not (columns := _columns(records)):
            raise InputError(f"{name} has no rows.", "Give a file of labelled rows.")
        layout = layout.spelled_as_in(name, columns) if layout else choose_layout(name, columns, settings)
        listener(Notice(f"Reading {name} as {records.reading}: {layout}."))
        parts.append(_rows(name, records, layout, faults, listener))
    assert layout
    return divide(path, layout, parts[0], (test, parts[1]) if test else None, settings, seed, finetune, listener)


def task_of_run(spec: TrainingSettings, listener: Listener) -> Task | None:
    """Read the task of `train --probe`, if there is one."""
    if not spec.probe:
        return None
    try:
        return read_task(spec.probe, None, spec.probe_settings, spec.seed, listener)
    except InputError as error:
        raise InputError(as_probe_options(error.cause), as_probe_options(error.fix), field="probe") from None


def _columns(records: WholeRecords) -> Columns:
    columns: dict[str, list[Any]] = defaultdict(list)
    for _, record in records.rows:
        for field, value in record.items():
            columns[field] += [] if is_missing(value) else [value]
    return dict(columns)


def _rows(path: str, records: WholeRecords, layout: Layout, faults: Faults, listener: Listener) -> list[Row]:
    rows, first_cause = [], faults.losses.first_cause
    for place, record in records.rows:
        try:
            rows.append(_row(record, layout, place))
        except BrokenRecordError as error:
            faults.broken(f"{path}, {place}", error)
            first_cause = first_cause or f"{path}, {place}: {error}"
    if not rows:
        raise InputError(f"No row is usable. The first fault is in {first_cause}.", "Repair the file.")
    if first_cause or faults.counts.total():
        count = faults.counts["broken_records"]
        cause = first_cause or f"{path}: it is cut off"
        message = f"Left out {count:,} of {count + len(rows):,} rows. The first fault is in {cause}."
        listener(Notice(message, warning=True))
    return rows


def _row(record: dict[str, Any], layout: Layout, place: str) -> Row:
    def filled(field: str, role: str) -> Any:
        if is_missing(record.get(field)):
            raise BrokenRecordError(f"the {role} ({field!r}) is missing")
        return record[field]

    group = as_name(filled(layout.group, "group")) if layout.group else None
    label = _LABELS[layout.kind](filled(layout.label, "label")) if layout.label else None
    if layout.kind != "tagging":
        return Row(tuple(_text(record.get(field), field) for field in layout.texts), label, group, place)
    value = record.get(layout.texts[0]) or []
    words = tuple(map(str, value if isinstance(value, list) else str(value).split()))
    if len(words) != len(label or ()):
        raise BrokenRecordError(f"it has {len(words)} words and {len(label or ())} tags")
    return Row(words, label, group, place)


def _text(value: Any, field: str) -> str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        value = " ".join(value)
    if value is None or value != value or not str(value).strip():  # pandas writes an empty value as NaN.
        raise BrokenRecordError(f"the text ({field!r}) is missing")
    if isinstance(value, list | dict | bytes):
        raise BrokenRecordError(f"{field!r} is {shortened(value, 40)}, not text")
    return str(value).strip().encode(errors="replace").decode()  # The tokenizer refuses half a character.


def _class_name(value: Any) -> str:
    if isinstance(value, list):
        raise BrokenRecordError(f"the label is a list ({shortened(value, 40)}), and a row can have only one class")
    return as_name(value)


def _number(value: Any) -> float:
    if (number := as_number(value)) is None:
        raise BrokenRecordError(f"the label {shortened(value, 40)!r} is not a number such as 1234.5")
    return number


def _tags(value: Any) -> tuple[str, ...]:
    tags = value if isinstance(value, list) else str(value).split()
    if not all(isinstance(tag, str) for tag in tags):
        raise BrokenRecordError(f"the tags {shortened(tags, 40)} are not names such as O and B-PER")
    return tuple(tags)


_LABELS: dict[TaskKind, Callable[[Any], Any]] = {
    "classification": _class_name,
    "regression": _number,
    "tagging": _tags,
}
