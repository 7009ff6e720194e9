"""Retrieval: where each query's own passage comes among all that are tested."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.preprocessing import normalize

from maskmill.numeric.arrays import Array
from maskmill.tasks.task import Task

_QUERIES_AT_ONCE = 256


class Ranking:
    """A task's passages, each once, and those that answer each query. A query may have several rows."""

    def __init__(self, task: Task) -> None:
        self._task, self.passages = task, dict[str, int]()
        self.answers: dict[str, set[int]] = defaultdict(set)
        for row in task.tested:
            query, passage = task.rows[row].texts
            self.answers[query].add(self.passages.setdefault(passage, len(self.passages)))

    def reciprocal_ranks(self, rows: Array, embed: Callable[[Sequence[str]], Array]) -> Array:
        """Return, for each row's query, 1 over the rank by cosine of its best answer. A tie counts against it."""
        queries = [self._task.rows[row].texts[0] for row in rows]
        vectors, passages = np.split(normalize(embed([*queries, *self.passages])), [len(queries)])
        ranks = []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            part = slice(start, start + _QUERIES_AT_ONCE)
            for query, cosines in zip(queries[part], vectors[part] @ passages.T, strict=True):
                answers = list(self.answers[query])
                ranks.append(1 + np.count_nonzero(np.delete(cosines, answers) >= cosines[answers].max()))
        return 1 / np.array(ranks)

    def by_chance(self, rows: Array) -> Array:
        """Return the reciprocal rank that each row's query can expect where the passages come in a random order."""
        counts = [len(self.answers[self._task.rows[row].texts[0]]) for row in rows]
        left, expected = np.arange(len(self.passages), 0, -1), {}
        for count in set(counts):
            is_answer = np.minimum(1, count / left)  # At each rank, if none came before it.
            none_before = np.cumprod([1, *(1 - is_answer[:-1])])
            expected[count] = (none_before * is_answer / left[::-1]).sum()
        return np.array([expected[count] for count in counts])
