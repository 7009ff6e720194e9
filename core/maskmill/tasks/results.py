"""What `probe` reports, and what a run keeps of `train --probe`."""

from dataclasses import dataclass
from typing import Any

from maskmill.system.tables import table


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval. The bounds are None if all tested rows are one group."""

    score: float
    low: float | None
    high: float | None

    def shown(self, sign: str = "") -> str:
        """Return it in points, which are hundredths."""
        if self.low is None or self.high is None:
            return f"{100 * self.score:{sign}.1f}"
        return f"{100 * self.score:{sign}.1f} ({100 * self.low:{sign}.1f} to {100 * self.high:{sign}.1f})"


@dataclass(frozen=True)
class ProbeScore(Estimate):
    """One row of `probe`'s table. Scores are at most 1, and more is better.

    Attributes:
        score: By the task's metric. With several seeds, their mean.
        low: The lower bound of its 95% interval.
        high: The upper bound.
        name: The checkpoint as it was given, or the baseline.
        difference: This score less the first checkpoint's, with an interval over the same rows.
        beyond_noise: Whether that interval leaves out 0.
        macro_f1: For classification.
        by_seed: The score of each seed.
        model: The folder of the fine-tuned model, if it was saved.
    """

    name: str
    difference: Estimate
    beyond_noise: bool
    macro_f1: Estimate | None
    by_seed: list[float]
    model: str | None = None

    @property
    def verdict(self) -> str:
        if not self.beyond_noise:
            return "too few groups to tell" if self.difference.low is None else "within noise"
        return "better" if self.difference.score > 0 else "worse"


@dataclass(frozen=True, repr=False)
class ProbeResult:
    """How some checkpoints did on a task.

    Attributes:
        task: The task's file.
        kind: "classification", "regression", "tagging", "retrieval" or "minimal-pairs".
        fields: The `text_field`, `label_field` and `split_by` that were read.
        metric: What the scores are, such as "accuracy".
        finetuned: Whether the encoders were trained on the task, and not frozen.
        tested: The rows that were tested.
        folds: The parts in which they were, or 1.
        max_seq_length: The most tokens that a model saw at once.
        results: A score for each checkpoint, in the order given.
        baselines: Those of an untrained encoder, unless it was left out, and of a guess without a model.
    """

    task: str
    kind: str
    fields: dict[str, Any]
    metric: str
    finetuned: bool
    tested: int
    folds: int
    max_seq_length: int
    results: list[ProbeScore]
    baselines: list[ProbeScore]

    def __repr__(self) -> str:
        first, in_folds = self.results[0], f" in {self.folds} folds" if self.folds > 1 else ""
        method = "fine-tuned" if self.finetuned else "frozen"
        rows = [["", self.metric, *(["macro F1"] if first.macro_f1 else []), "against the first", ""]]
        for own in (*self.results, *self.baselines):
            against = ["", ""] if own is first else [own.difference.shown("+"), own.verdict]
            rows.append([own.name, own.shown(), *([own.macro_f1.shown()] if own.macro_f1 else []), *against])
        lines = [
            f"{self.task}, {method}, {self.tested:,} rows tested{in_folds}. In points, with 95% intervals:",
            table(rows),
        ]
        if unbeaten := [own.name for own in self.baselines if own.verdict != "worse"]:
            lines.append(f"{first.name} has not beaten these beyond noise: {'; '.join(unbeaten)}.")
        lines += [
            f"The fine-tuned {own.name} is in {own.model}, ready for `transformers`."
            for own in self.results
            if own.model
        ]
        return "\n".join(lines)


@dataclass(frozen=True)
class ProbeTrack:
    """A frozen probe's first and latest score in a run.

    Attributes:
        task: The name of the task's file.
        metric: What the scores are, such as "accuracy".
        guess: The name of a guess without a model, such as "commonest label".
        baseline: That guess's score.
        first_step: The step of `before`.
        before: The first score.
        step: The step of `after`.
        after: The latest score.
    """

    task: str
    metric: str
    guess: str
    baseline: float
    first_step: int
    before: Estimate
    step: int
    after: Estimate

    def shown(self, name: str) -> str:
        """Return it as a sentence, in which the task is called `name`."""
        return (
            f"Frozen probe on {name}, {self.metric} in points: {self.before.shown()} at step {self.first_step:,}, and "
            f"{self.after.shown()} at step {self.step:,}; {self.guess}: {100 * self.baseline:.1f}."
        )
