"""A task as the trainer gets it: checked rows, and which of them are trained on and tested."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of, select_rows
from maskmill.specs.tasks import TaskKind


class Row(NamedTuple):
    texts: tuple[str, ...]  # A text or a pair. For tagging, the words.
    label: Any  # A class's name, a number, or a tag for each word. None for retrieval and minimal pairs.
    group: str | None  # Its value of the `split_by` field.
    place: str  # In its file, such as "line 7".


class Fold(NamedTuple):
    """The numbers of the rows that a model learns from, and of those that it is then tested on."""

    train: Array
    test: Array


@dataclass(frozen=True)
class Task:
    name: str
    kind: TaskKind
    fields: dict[str, Any]  # Those that were read, by the settings that name them.
    rows: list[Row]
    folds: list[Fold]  # Only one, if a test file was given or nothing is learned. No row is tested twice.
    groups: Array  # A number for each row. Rows that share one are not independent.

    @cached_property
    def tested(self) -> Array:
        return np.sort(np.concatenate([fold.test for fold in self.folds]))

    @cached_property
    def labels(self) -> list[Any]:
        """All rows' labels, one after another. A row has one, or for tagging one for each word."""
        return [label for row in self.rows for label in labels_of(row)]

    @cached_property
    def label_offsets(self) -> Array:
        return offsets_of(np.array([len(labels_of(row)) for row in self.rows]))

    def places_of(self, rows: Array) -> Array:
        """Return where these rows' labels stand in `labels`."""
        return select_rows(self.label_offsets, rows)[0]

    @cached_property
    def classes(self) -> list[str]:
        """The names of the classes or the tags. Those that only the test file has come last."""
        learned = {self.labels[place] for fold in self.folds for place in self.places_of(fold.train)}
        return [*_in_order(learned), *_in_order(set(self.labels) - learned)]

    @cached_property
    def targets(self) -> Array:
        """`labels` as numbers. A class's is its index in `classes`."""
        if not isinstance(self.labels[0], str):
            return np.array(self.labels, float)
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[label] for label in self.labels])


def labels_of(row: Row) -> tuple[Any, ...]:
    return row.label if isinstance(row.label, tuple) else (row.label,)


def _in_order(names: set[str]) -> list[str]:
    """Sort names, and numbers by their value, so that classes that are numbered from 0 keep their numbers."""
    return sorted(names, key=lambda name: (not name.isdecimal(), len(name) if name.isdecimal() else 0, name))
