"""95% intervals for scores, and for the difference between two models' scores on the same items.

Items that belong together, such as the words of a document, are not independent. So whole groups of them are drawn
again, or left out, and never single items.
"""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of, select_rows

_UPPER_QUANTILE = 0.975
Metric = Callable[[Array], float]  # Takes the indices of items, which may repeat, and returns the score on those.


class Interval(NamedTuple):
    """A score with its 95% interval. A single group tells nothing of the spread, so its bounds are None."""

    score: float
    low: float | None
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        """Whether a difference is beyond noise."""
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


class Paired(NamedTuple):
    """A model's score, and that score less the first model's."""

    own: Interval
    difference: Interval


def paired_bootstrap(metrics: Sequence[Metric], groups: Array, resamples: int = 1000, seed: int = 0) -> list[Paired]:
    """Return the intervals of any metric for several models, each of which is scored on the same draws.

    `metrics` has a function for each model, and `groups` [items] has each item's group, of any type. Where items are
    independent, give `np.arange(items)`. A draw for which a metric is NaN is left out.
    """
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    items, offsets, count = np.argsort(numbers, kind="stable"), offsets_of(sizes), len(sizes)
    scores = np.array([metric(np.arange(len(groups))) for metric in metrics])
    drawn = np.empty((resamples if count > 1 else 0, len(metrics)))
    for number in range(len(drawn)):
        keys = draws.keys(draws.stream(seed, "bootstrap", number), np.arange(count))
        indices = items[select_rows(offsets, (keys % count).astype(np.int64))[0]]
        drawn[number] = [metric(indices) for metric in metrics]
    return [
        Paired(_percentiles(score, own, sizes), _percentiles(score - scores[0], own - drawn[:, 0], sizes))
        for score, own in zip(scores, drawn.T, strict=True)
    ]


def _percentiles(score: float, drawn: Array, sizes: Array) -> Interval:
    """Return the expanded percentile interval. The plain one is too narrow with few groups, as z is beside t."""
    drawn = drawn[~np.isnan(drawn)]
    if not len(drawn):
        return Interval(float(score), None, None)
    tail = NormalDist().cdf(-math.sqrt(len(sizes) / (len(sizes) - 1)) * _t_quantile(sizes))
    return Interval(float(score), *np.quantile(drawn, [tail, 1 - tail]).tolist())


def ratio_interval(totals: Array, counts: Array) -> Interval:
    """Return the interval of `totals.sum() / counts.sum()`, where both have a value for each group.

    It leaves out each group in turn (the jackknife), which needs no draws and holds where the groups' sizes are very
    uneven. For a paired difference, give the differences of two models' totals.
    """
    totals, counts = totals[counts > 0], counts[counts > 0]
    score, groups = float(totals.sum() / counts.sum()), len(counts)
    if groups < 2:
        return Interval(score, None, None)
    without_each = (totals.sum() - totals) / (counts.sum() - counts)
    margin = _t_quantile(counts) * float(without_each.std()) * math.sqrt(groups - 1)
    return Interval(score, score - margin, score + margin)


class ExampleMoments:
    """Sums that give the interval of a mean over tokens, where we know each token's example but not its document.

    They take constant memory, and those of several processes add up.
    """

    def __init__(self) -> None:
        self.sums = np.zeros(7)

    def add(self, values: Array, rows: Array, counts: Array) -> None:
        """Take a value and an example's number for each token, and the number of tokens in each example."""
        totals = np.bincount(rows, values, len(counts))
        by_token = [len(values), values.sum(), values @ values]
        self.sums += np.array([np.count_nonzero(counts), *by_token, totals @ totals, totals @ counts, counts @ counts])

    @property
    def examples(self) -> int:
        return int(self.sums[0])

    def interval(self, per_document: float, documents: float) -> Interval:
        """Return the mean and its interval, for examples that come `per_document` at a time from `documents`.

        Examples differ by more than the noise of their tokens. We take the worst case: that all of the excess is
        shared by the examples of a document, and so averages out over documents only. Documents are taken to be as
        uneven as a geometric distribution, under which an example has twice as many others beside it as on average.
        """
        examples, tokens, total, squares, total_squares, products, count_squares = self.sums.tolist()
        mean = total / tokens
        if documents < 2:
            return Interval(mean, None, None)
        residuals = max(0, total_squares - 2 * mean * products + mean**2 * count_squares)
        over_examples = residuals / tokens**2 * examples / (examples - 1)
        over_tokens = (squares - tokens * mean**2) / tokens / (tokens - 1)
        excess = max(0, over_examples - over_tokens) * documents / (documents - 1)
        error = math.sqrt(over_examples + 2 * (per_document - 1) * excess)
        margin = float(stdtrit(documents - 1, _UPPER_QUANTILE)) * error
        return Interval(mean, mean - margin, mean + margin)


def _t_quantile(sizes: Array) -> float:
    """Return the standard errors in half an interval. Groups of uneven sizes count as fewer, by Kish's formula."""
    shares = sizes / sizes.sum()
    return float(stdtrit(min(len(sizes) - 1, 1 / np.square(shares).sum()), _UPPER_QUANTILE))
