"""From several models' predictions to their scores, each with an interval and its difference from the first."""

import math
from collections.abc import Sequence
from statistics import fmean, variance

from scipy.special import stdtrit

from maskmill.numeric.arrays import Array
from maskmill.tasks.task import Task
from maskmill_trainer.judging.intervals import Interval, Metric, Paired, paired_bootstrap
from maskmill_trainer.judging.probe.kinds import Measure


def scores_of(
    measure: Measure, task: Task, predictions: Sequence[Sequence[Array]], seed: int
) -> list[tuple[Paired, list[float]]]:
    """Return each model's intervals, and its score with each seed. `predictions` are by model and then by seed."""

    def mean_of(metrics: list[Metric]) -> Metric:
        return lambda drawn: fmean(metric(task.tested[drawn]) for metric in metrics)

    metrics = [[measure(task, own) for own in by_seed] for by_seed in predictions]
    scores = [[metric(task.tested) for metric in by_seed] for by_seed in metrics]
    over_rows = paired_bootstrap(list(map(mean_of, metrics)), task.groups[task.tested], seed=seed)
    results = []
    for (own, difference), by_seed in zip(over_rows, scores, strict=True):
        if by_seed != scores[0]:  # The same model has the same seeds, and so does not differ from itself.
            difference = _with_seeds(difference, by_seed, scores[0])
        own = _with_seeds(own, by_seed)
        if own.low is not None and own.high is not None:
            own = Interval(own.score, max(own.low, -1 if task.kind == "regression" else 0), min(own.high, 1))
        results.append((Paired(own, difference), by_seed))
    return results


def _with_seeds(interval: Interval, *samples: list[float]) -> Interval:
    """Widen an interval over rows by the noise in the means of these samples of scores, which is independent of it."""
    score, low, high = interval
    parts = [(variance(sample) / len(sample), len(sample) - 1) for sample in samples if len(set(sample)) > 1]
    if low is None or high is None or not parts:
        return interval
    total = sum(part for part, _ in parts)
    degrees = total**2 / sum(part**2 / own for part, own in parts)  # Welch's.
    margin = float(stdtrit(degrees, 0.975)) * math.sqrt(total)
    return Interval(score, score - math.hypot(score - low, margin), score + math.hypot(high - score, margin))
