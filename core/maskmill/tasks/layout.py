"""Choosing a task's kind and its fields, by their names and their values. Where two readings are possible, we ask."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from maskmill.corpus.formats.fields import USUAL_NAMES, field_named, listing, plain_name, required_field
from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting
from maskmill.specs.tasks import TaskKind, TaskSettings
from maskmill.tasks.values import as_name, as_number

Columns = Mapping[str, Sequence[Any]]  # Each field's values that are not empty.

# All names are as `plain_name` gives them.
_SINGLE_NAMES = (*USUAL_NAMES, "tokens", "words")
_PAIR_NAMES = (
    *((f"{stem}1", f"{stem}2") for stem in ("sentence", "text", "question", "sequence")),
    *((f"{stem}a", f"{stem}b") for stem in ("sentence", "text")),
    ("premise", "hypothesis"),
    ("text", "textpair"),
    ("question", "sentence"),
)
# The kinds that have no label, and the names of their first and their second text.
_UNLABELLED: dict[TaskKind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "minimal-pairs": (("sentencegood", "goodsentence", "good"), ("sentencebad", "badsentence", "bad")),
    "retrieval": (("query", "question", "anchor"), ("passage", "document", "answer", "positive", "context")),
}
_CLASS_NAMES = ("label", "labels", "goldlabel", "category", "class", "intent", "sentiment", "tag", "tags", "nertags")
_NUMBER_NAMES = ("score", "similarity", "similarityscore", "relatedness", "relatednessscore")
LIKELY_FIELDS = (
    *_SINGLE_NAMES,
    *(first for first, _ in _PAIR_NAMES),
    *("label", "sentencegood", "query", "passage"),
)
_TAGS = re.compile(r"(O|[BI]-\S+)( O| [BI]-\S+)+")
_ID = re.compile(r"(?i)(.*[ _.-])?(id|idx|index|no)|unnamed.*")


@dataclass(frozen=True)
class Layout:
    kind: TaskKind
    texts: tuple[str, ...]
    label: str | None
    group: str | None

    def __str__(self) -> str:
        parts = [f"text in {' and '.join(map(_shown, self.texts))}"]
        if self.label:
            parts.append(f"label in {_shown(self.label)}")
        if self.group:
            parts.append(f"group in {_shown(self.group)}")
        return f"{self.kind}, with {', '.join(parts)}"

    def spelled_as_in(self, path: str, fields: Collection[str]) -> "Layout":
        """Return the layout for the test file, whose fields may differ in case or in order, and not otherwise."""

        def own(name: str) -> str:
            if (found := field_named(fields, name)) is None:
                raise InputError(
                    f"{path} has no field {name!r}, as the task's file has. Its fields are {listing(fields)}.",
                    "Give both files the same fields.",
                )
            return found

        texts = tuple(map(own, self.texts))
        return Layout(self.kind, texts, self.label and own(self.label), self.group and own(self.group))


def _shown(field: str) -> str:
    return f"column {field}" if field.isdigit() else repr(field[:40])


def choose_layout(path: str, columns: Columns, settings: TaskSettings) -> Layout:
    def stated(name: str, setting: str) -> str:
        if name.isdecimal() and name not in columns and 0 < int(name[:9]) <= len(columns):
            return list(columns)[int(name) - 1]
        return required_field(path, columns, name, setting)

    texts = tuple(stated(name, "text_field") for name in settings.text_field)
    label = settings.label_field and stated(settings.label_field, "label_field")
    group = settings.split_by and stated(settings.split_by, "split_by")
    if label in texts or len(set(texts)) < len(texts):
        raise InputError(Phrase("{text_field} and {label_field} name one field twice."), "Name different ones.")
    free = {name: values for name, values in columns.items() if name not in (label, group)}
    has_label = bool(label or _named([name for name in free if name not in texts], _CLASS_NAMES + _NUMBER_NAMES))
    for kind, names in _UNLABELLED.items():
        pair = _pair_named(texts or free, *names)
        if settings.kind == kind or (pair and not settings.kind and not has_label):
            return _unlabelled(path, kind, texts if settings.kind and texts else pair, label, group, columns)
    texts = texts or _text_fields(path, free)
    label = label or _label_field(path, {name: values for name, values in free.items() if name not in texts}, columns)
    kind = settings.kind or _kind_of(path, label, columns[label], is_pair=len(texts) == 2)
    if kind == "tagging" and len(texts) == 2:
        raise InputError("Tagging reads one list of words.", Phrase("Give {text_field} one name."))
    return Layout(kind, texts, label, group)


def _unlabelled(
    path: str, kind: TaskKind, texts: tuple[str, ...], label: str | None, group: str | None, columns: Columns
) -> Layout:
    if label:
        raise InputError(Phrase("{kind} has no labels.", kind=kind), Phrase("Leave {label_field} out."))
    if len(texts) != 2:
        first, second = (names[0].removeprefix("sentence") for names in _UNLABELLED[kind])
        raise InputError(
            Phrase("{}: {kind} needs two texts in each row.", path, kind=kind),
            Phrase("Give {text_field} two of {}: the {} and then the {}.", listing(columns), first, second),
        )
    return Layout(kind, texts, None, group)


def _named(fields: Collection[str], names: Collection[str]) -> list[str]:
    return [field for field in fields if plain_name(field.rpartition(".")[2]) in names]


def _pair_named(fields: Collection[str], firsts: Collection[str], seconds: Collection[str]) -> tuple[str, ...]:
    first, second = _named(fields, firsts), _named(fields, seconds)
    return (*first, *second) if len(first) == len(second) == 1 else ()


def _is_text(values: Sequence[Any]) -> bool:
    """Return whether a field holds sentences or sequences, which are long and seldom repeat, and so no label or id."""
    sample = [value for value in values[:: len(values) // 200 + 1] if isinstance(value, str)]
    long = [text for text in sample if re.search(r"[^\W\d]\W* +\w|[A-Za-z]{20}|[\u0e00-\uffff]{4}", text)]
    return 2 * len(long) > len(sample) > 0 and 3 * len(set(sample)) > len(sample)


def _text_fields(path: str, columns: Columns) -> tuple[str, ...]:
    for firsts, seconds in (*(([first], [second]) for first, second in _PAIR_NAMES), _UNLABELLED["retrieval"]):
        if pair := _pair_named(columns, firsts, seconds):
            return pair
    labels = _named(columns, _CLASS_NAMES + _NUMBER_NAMES)
    prose = [name for name, values in columns.items() if name not in labels and _is_text(values)]
    for candidates in (_named(columns, ["text"]), _named(columns, _SINGLE_NAMES), prose):
        if len(candidates) == 1:
            return (candidates[0],)
    raise InputError(
        f"{path}: no field is plainly the text.",
        Phrase("Name it with {text_field}, or name the two of a pair: {}.", listing(columns)),
    )


def _label_field(path: str, others: Columns, columns: Columns) -> str:
    usable = [name for name, values in others.items() if values and not _is_id(name, values) and not _is_text(values)]
    for candidates in (_named(others, ["label"]), _named(others, _CLASS_NAMES + _NUMBER_NAMES), usable):
        if len(candidates) == 1:
            return candidates[0]
    fix = Phrase("Name it with {label_field}: {}.", listing(columns))
    if not usable:
        fix += Phrase(
            " For two texts without one, give {kind} or {}.", Setting("kind", "minimal-pairs"), kind="retrieval"
        )
    raise InputError(f"{path}: no field is plainly the label.", fix)


def _is_id(name: str, values: Sequence[Any]) -> bool:
    """Return whether a field is named as an id is, or has a value of its own in each row that is no fraction."""
    names = [as_name(value) for value in values]
    has_fractions = any((as_number(value) or 0) % 1 for value in values[:200])
    return bool(_ID.fullmatch(name)) or (len(set(names)) == len(names) and not has_fractions)


def _kind_of(path: str, label: str, values: Sequence[Any], is_pair: bool) -> TaskKind:
    if any(isinstance(value, list) or _TAGS.fullmatch(str(value)) for value in values):
        return "tagging"
    numbers = [number for value in values if (number := as_number(value)) is not None]
    distinct = len(set(numbers))
    if len(numbers) <= 0.9 * len(values) or (distinct <= 2 and not _named([label], _NUMBER_NAMES)):
        return "classification"
    if _named([label], _NUMBER_NAMES):
        return "regression"
    if any(number % 1 for number in numbers):
        if not any("," in str(value) for value in values):  # "1,2" may also be two classes.
            return "regression"
    elif 2 * distinct <= len(numbers) and (not is_pair or (distinct == 3 and _named([label], _CLASS_NAMES))):
        return "classification"
    raise InputError(
        f"{path}: the numbers in {_shown(label)} may name classes, or measure something.",
        Phrase("Say which with {kind} or {}.", Setting("kind", "regression"), kind="classification"),
    )
