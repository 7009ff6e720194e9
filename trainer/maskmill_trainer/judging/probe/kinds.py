"""The table of kinds of task."""

from collections.abc import Callable
from typing import NamedTuple

from maskmill.numeric.arrays import Array
from maskmill.specs.tasks import TaskKind
from maskmill.tasks.task import Task
from maskmill_trainer.judging.intervals import Metric
from maskmill_trainer.judging.probe import frozen, learners, metrics
from maskmill_trainer.judging.probe.subject import Subject

Measure = Callable[[Task, Array], Metric]  # From predictions, one for each of the task's labels.


class Kind(NamedTuple):
    metric: str
    measure: Measure
    guess_name: str
    guess: Callable[[Task], Array]  # What can be predicted without a model.
    frozen: Callable[[Subject, Task], Array]
    learner: Callable[[Subject, Task], learners.NewLearner] | None
    macro_f1: Measure | None = None
    needs_word_head: bool = False


KINDS: dict[TaskKind, Kind] = {
    "classification": Kind(
        "accuracy",
        metrics.accuracy,
        "commonest label",
        metrics.commonest_class,
        frozen.classes,
        learners.for_classes,
        macro_f1=metrics.macro_f1,
    ),
    "regression": Kind(
        "Spearman", metrics.spearman, "a constant", metrics.constant, frozen.numbers, learners.for_numbers
    ),
    "tagging": Kind(
        "entity F1",
        metrics.entity_f1,
        "each word's commonest label",
        metrics.commonest_tags,
        frozen.tags,
        learners.for_tags,
    ),
    "retrieval": Kind(
        "MRR",
        metrics.mean_reciprocal_rank,
        "a random order",
        metrics.random_order,
        frozen.reciprocal_ranks,
        learners.for_retrieval,
    ),
    "minimal-pairs": Kind(
        "share right", metrics.share_right, "chance", metrics.constant, frozen.preferences, None, needs_word_head=True
    ),
}
