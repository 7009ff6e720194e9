"""The evaluations during a run, on the held-out split of each of its datasets."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

from maskmill.events import Listener, Notice
from maskmill.runs.mix import Mix
from maskmill.runs.scores import Scores, weighted_mean
from maskmill.runs.state import Evaluation, RunState
from maskmill.specs.training import USUAL_EVAL_EVERY
from maskmill_trainer.judging.divergence import DivergenceWatch
from maskmill_trainer.judging.scorer import Scorer
from maskmill_trainer.metrics.training_log import WriteLine

_CURVE_POINTS = 10
# A point scores one example for so many that were trained on since the last. That adds a twelfth to the arithmetic.
_TRAINED_FOR_ONE_SCORED = 4


@dataclass(frozen=True)
class HeldOut:
    mix: Mix
    state: RunState
    scorer: Scorer
    watch: DivergenceWatch
    write: WriteLine
    listener: Listener

    @property
    def is_due(self) -> bool:
        return self.state.awaits_evaluation and bool(self.mix.held_out)

    def evaluate(self, give_up: Callable[[], bool]) -> bool:
        """Score all held-out splits, and record that in the state and the log. Return False if it gave up first."""
        by_dataset = {}
        for name, (dataset, split) in self.mix.held_out.items():
            rows = dataset.split(split).rows
            rows = min(rows, self.state.settings.max_eval_examples or rows)
            by_dataset[name] = self.scorer.score(dataset, split, rows, self.listener, give_up)
            if by_dataset[name].num_examples < rows:
                return False
            if not by_dataset[name].is_finite:
                raise self.watch.error("the held-out loss is not finite")
        state, latest = self.state, self._report(by_dataset)
        state.first, state.latest = state.first or latest, latest
        loss = latest.scores.masked_lm_loss
        if loss is not None and state.step and (not state.best or loss < (state.best.scores.masked_lm_loss or 0)):
            state.best = latest
        return True

    def add_to_curve(self) -> None:
        """At each tenth of a short run, log the scores on the start of each split.

        The state does not hear of them, so they choose no checkpoint and end no run.
        """
        settings, held_out = self.state.settings, self.mix.held_out
        every = math.ceil(settings.steps / _CURVE_POINTS)
        if settings.eval_every or every >= USUAL_EVAL_EVERY or not held_out:
            return
        if self.state.step % every or self.is_due:
            return
        rows = math.ceil(every * settings.batch_size / _TRAINED_FOR_ONE_SCORED / len(held_out))
        rows = min(rows, settings.max_eval_examples or rows)
        by_dataset = {name: self.scorer.score(dataset, split, rows) for name, (dataset, split) in held_out.items()}
        if all(scores.is_finite for scores in by_dataset.values()):
            self._report(by_dataset)

    def _mean(self, by_dataset: dict[str, Scores]) -> Scores:
        """Weigh the datasets as training does. Those that are only scored count if no other has a held-out split."""
        weights = zip(self.mix.names, self.mix.weights, strict=True)
        trained_on = [(by_dataset[name], weight) for name, weight in weights if name in by_dataset]
        return weighted_mean(trained_on or [(scores, 1) for scores in by_dataset.values()])

    def _report(self, by_dataset: dict[str, Scores]) -> Evaluation:
        """Write this step's scores to the log, and tell the user."""
        scores = self._mean(by_dataset)
        latest = Evaluation(step=self.state.step, scores=scores, by_dataset={} if self.mix.is_plain else by_dataset)
        self.write("eval", dataclasses.asdict(scores))
        for name, own in latest.by_dataset.items():
            self.write(f"eval/{name}", dataclasses.asdict(own))
        if scores.masked_lm_loss is not None:
            summary = f"loss {scores.masked_lm_loss:.3f}, accuracy {scores.masked_lm_accuracy:.1%}"
            for name, own in latest.by_dataset.items():
                summary += f"; {name} {own.masked_lm_loss or 0:.3f}"
            if scores.frequency_loss is not None:
                summary += (
                    f" ({scores.num_masked:,} masks, on which token frequencies give {scores.frequency_loss:.3f})"
                )
            self.listener(Notice(f"Step {latest.step:,}: held-out masked-LM {summary}"))
        return latest
