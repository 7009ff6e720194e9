"""The scores, each as a function of the rows that are drawn, and what a guess without a model predicts.

An interval calls a metric a thousand times, so those that scikit-learn has are counted here without its checks.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.stats import rankdata

from maskmill.numeric.arrays import Array
from maskmill.tasks.task import Task
from maskmill_trainer.judging.intervals import Metric
from maskmill_trainer.judging.probe.ranking import Ranking


def accuracy(task: Task, predictions: Array) -> Metric:
    return share_right(task, predictions == task.targets)


def share_right(task: Task, is_right: Array) -> Metric:
    return lambda rows: float(is_right[rows].mean())


def macro_f1(task: Task, predictions: Array) -> Metric:
    def metric(rows: Array) -> float:
        true, predicted, size = task.targets[rows], predictions[rows], len(task.classes)
        both = np.bincount(true, minlength=size) + np.bincount(predicted, minlength=size)
        right = np.bincount(true[true == predicted], minlength=size)
        return float(np.mean(2 * right[both > 0] / both[both > 0]))

    return metric


def spearman(task: Task, predictions: Array) -> Metric:
    """Return Spearman's correlation, which is taken as 0 where either side is constant."""

    def metric(rows: Array) -> float:
        ranks = rankdata([task.targets[rows], predictions[rows]], axis=1)
        return float(np.corrcoef(ranks)[0, 1]) if np.ptp(ranks, axis=1).all() else 0.0

    return metric


def mean_reciprocal_rank(task: Task, reciprocal_ranks: Array) -> Metric:
    """Return the mean over queries. One that has several rows counts once."""
    copies = Counter(task.rows[row].texts[0] for row in task.tested)
    weights = np.array([1 / max(1, copies[row.texts[0]]) for row in task.rows])
    return lambda rows: float(np.average(reciprocal_ranks[rows], weights=weights[rows]))


def entity_f1(task: Task, predictions: Array) -> Metric:
    """Return F1 over entities, of which one is right if its type and both its ends are."""
    right, both = np.zeros((2, len(task.rows)))
    for row in task.tested:
        own = predictions[task.label_offsets[row] : task.label_offsets[row + 1]]
        true, predicted = set(entities(task.rows[row].label)), set(entities(task.classes[tag] for tag in own))
        right[row], both[row] = len(true & predicted), len(true) + len(predicted)
    return lambda rows: float(2 * right[rows].sum() / max(1, both[rows].sum()))


def entities(tags: Iterable[str]) -> Iterator[tuple[str, int, int]]:
    """Yield each entity's type, start and end, as conlleval finds them. A tag with no prefix is an entity alone."""
    current, start = None, 0
    for at, tag in enumerate([*tags, "O"]):
        prefix, kind = (tag[0], tag[2:]) if tag[1:2] in ("-", "_") or tag in ("O", "B", "I") else ("S", tag)
        if current is not None and (prefix not in "IMEL" or kind != current):
            yield current, start, at
            current = None
        if current is None and prefix != "O":
            current, start = kind, at
        if prefix in "ELSU":
            yield kind, start, at + 1
            current = None


def commonest_class(task: Task) -> Array:
    """Predict the commonest class of all rows that are learned from.

    Taken for each fold alone, it would be the class that the fold's test has fewest of where classes are balanced.
    """
    known = np.concatenate([fold.train for fold in task.folds])
    return np.full(len(task.rows), np.bincount(task.targets[known]).argmax())


def commonest_tags(task: Task) -> Array:
    """Predict each word's commonest tag, and for a new word the commonest of all."""
    words, predictions = [word for row in task.rows for word in row.texts], np.zeros_like(task.targets)
    for fold in task.folds:
        known, seen = task.places_of(fold.train), defaultdict[str, Counter[int]](Counter)
        for place in known:
            seen[words[place]][task.targets[place]] += 1
        usual = np.bincount(task.targets[known]).argmax()
        for place in task.places_of(fold.test):
            predictions[place] = seen[words[place]].most_common(1)[0][0] if words[place] in seen else usual
    return predictions


def constant(task: Task) -> Array:
    return np.full(len(task.rows), 0.5)


def random_order(task: Task) -> Array:
    expected = np.zeros(len(task.rows))
    expected[task.tested] = Ranking(task).by_chance(task.tested)
    return expected
