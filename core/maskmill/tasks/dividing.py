"""Dividing a task's rows into those to learn from and those to test on, so that no answer leaks between them."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from maskmill.corpus.formats.fields import listing
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase
from maskmill.specs.tasks import TaskKind, TaskSettings
from maskmill.tasks.layout import Layout
from maskmill.tasks.task import Fold, Row, Task, labels_of

_MAYBE_MISSING = {"NA", "None", "?", "-"}


def divide(
    path: str,
    layout: Layout,
    rows: list[Row],
    test: tuple[str, list[Row]] | None,
    settings: TaskSettings,
    seed: int,
    finetune: bool,
    listener: Listener,
) -> Task:
    """Return the task with its folds. `test` is the test file's name and its rows."""
    kind = layout.kind
    if kind == "minimal-pairs" and finetune:
        raise InputError("Minimal pairs test a model as it is.", Phrase("Leave {finetune} out."))
    if rows[0].label is None and not finetune:  # Nothing is learned, so all can be tested.
        path, rows = test or (path, rows)
        folds = [Fold(np.arange(0), np.arange(len(rows)))]
    elif test:
        known = _without_test_rows(path, kind, rows, *test, listener)
        _check_labels(path, kind, known, listener)
        _check_test_labels(path, kind, known, *test, listener)
        rows = [*known, *test[1]]
        folds = [Fold(np.arange(len(known)), np.arange(len(known), len(rows)))]
    else:
        _check_labels(path, kind, rows, listener)
        folds = _folds(path, kind, rows, settings, seed, listener)
    if kind == "retrieval" and any(len({rows[row].texts[1] for row in fold.test}) < 2 for fold in folds):
        raise InputError(f"{path} leaves only one passage to rank.", "Give more rows.")
    fields = {"text_field": list(layout.texts), "label_field": layout.label, "split_by": layout.group}
    return Task(path, kind, fields, rows, folds, _groups(kind, rows))


def _identity(kind: TaskKind, row: Row) -> Hashable:
    """Return what is equal for rows that ask the same, in any case and spacing."""
    texts = row.texts[:1] if kind == "retrieval" else row.texts
    return tuple(" ".join(unicodedata.normalize("NFC", text).casefold().split()) for text in texts)


def _groups(kind: TaskKind, rows: Sequence[Row]) -> Array:
    """Number the rows' groups. Without a field for those, the copies of a row are a group."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(row.group or _identity(kind, row), len(numbers)) for row in rows])


def _labels(rows: Sequence[Row]) -> Counter[Any]:
    return Counter(label for row in rows for label in labels_of(row))


def _without_test_rows(
    path: str, kind: TaskKind, rows: list[Row], test_path: str, tested: list[Row], listener: Listener
) -> list[Row]:
    """Leave out the training rows that are also tested, so that the test file stays as it is."""
    asked, known = {_identity(kind, row) for row in tested}, {_identity(kind, row) for row in rows}
    kept = [row for row in rows if _identity(kind, row) not in asked]
    if leaked := [row for row in tested if _identity(kind, row) in known]:
        cause = (
            f"{len(leaked):,} of the {len(tested):,} rows of {test_path} also stand in {path} "
            f"(the first at {leaked[0].place})"
        )
        if not kept:
            raise InputError(f"{cause}, which has no others.", Phrase("Leave {test} out, and folds are tested."))
        message = f"{cause}. Their {len(rows) - len(kept):,} copies there are left out of training."
        listener(Notice(message, warning=True))
    if shared := {row.group for row in kept if row.group} & {row.group for row in tested}:
        message = f"{len(shared):,} groups are in both {path} and {test_path}, which may flatter the scores."
        listener(Notice(message, warning=True))
    return kept


def _check_labels(path: str, kind: TaskKind, rows: list[Row], listener: Listener) -> None:
    if kind == "retrieval":
        return
    counts = _labels(rows)
    if len(counts) == 1:
        raise InputError(
            f"{path} has only one {'value' if kind == 'regression' else 'class'}, {next(iter(counts))!r}, so there is "
            "nothing to tell apart.",
            Phrase("Add rows with another label, or check {label_field}."),
        )
    if kind == "regression":
        return
    if kind == "classification" and max(counts.values()) == 1:
        raise InputError(
            f"{path}: no two rows have the same label.",
            Phrase("Check {label_field}, or for numbers give {kind}.", kind="regression"),
        )
    if kind == "classification" and (doubtful := sorted(counts.keys() & _MAYBE_MISSING)):
        message = f"{path} has the label {listing(doubtful)}, which counts as a class. If it means none, empty it."
        listener(Notice(message, warning=True))
    spellings = Counter(label.casefold() for label in counts)
    if alike := sorted((label for label in counts if spellings[label.casefold()] > 1), key=str.casefold):
        message = f"{path} has labels that differ only in case, and count as different: {listing(alike)}."
        listener(Notice(message, warning=True))


def _check_test_labels(
    path: str, kind: TaskKind, rows: list[Row], test_path: str, tested: list[Row], listener: Listener
) -> None:
    if kind == "retrieval":
        return
    counts = _labels(tested)
    if len(counts) == 1:
        raise InputError(
            f"Every label in {test_path} is {next(iter(counts))!r}, as when a test set's are withheld.",
            Phrase("Give a {test} with its true labels, or none."),
        )
    if kind != "regression" and (new := sorted(counts.keys() - _labels(rows).keys())):
        cause = f"{test_path} has labels that {path} lacks: {listing(new)}."
        if len(new) == len(counts):
            raise InputError(cause, "Spell the labels alike in both files.")
        listener(Notice(f"{cause} Their {sum(map(counts.__getitem__, new)):,} uses count as wrong.", warning=True))


def _folds(
    path: str, kind: TaskKind, rows: list[Row], settings: TaskSettings, seed: int, listener: Listener
) -> list[Fold]:
    """Deal whole groups to the folds, large ones first, each to the fold that has the fewest rows of its class."""
    groups = _groups(kind, rows)
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(sizes) < settings.folds:
        unit = "groups" if settings.split_by else "different rows"
        raise InputError(
            Phrase("{} has {} {}, too few for {folds}.", path, len(sizes), unit, folds=settings.folds),
            "Give more of them, or fewer folds.",
        )
    classes = [rows[first].label if kind == "classification" and not settings.split_by else "" for first in firsts]
    loads = {name: np.zeros(settings.folds) for name in classes}
    total, fold_of_group = np.zeros(settings.folds), np.empty(len(sizes), int)
    for group in np.lexsort([draws.keys(draws.stream(seed, "folds"), np.arange(len(sizes))), -sizes]):
        fold = fold_of_group[group] = np.lexsort([total, loads[classes[group]]])[0]
        total[fold] += sizes[group]
        loads[classes[group]][fold] += sizes[group]
    fold_of_row = fold_of_group[groups]
    folds = [Fold(np.flatnonzero(fold_of_row != at), np.flatnonzero(fold_of_row == at)) for at in range(len(total))]
    if kind != "retrieval" and any(len(_labels([rows[row] for row in fold.train])) == 1 for fold in folds):
        raise InputError(
            f"{path}: all rows but those of one fold have the same label, so that fold cannot be tested.",
            "Add rows, or groups, with the rarer labels.",
        )
    identities = [_identity(kind, row) for row in rows]
    if repeats := len(set(zip(identities, fold_of_row, strict=True))) - len(set(identities)):
        message = f"{repeats:,} texts of {path} stand in several groups, and so in both training and test."
        listener(Notice(message, warning=True))
    return folds
