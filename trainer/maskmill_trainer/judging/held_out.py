"""The evaluations during a run, on the held-out split of each of its datasets."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

from maskmill.events import Listener, Notice
from maskmill.runs.mix import Mix
from maskmill.runs.scores import Scores, weighted_mean
from maskmill.runs.state import Evaluation, RunState
from maskmill_trainer.judging.divergence import DivergenceWatch
from maskmill_trainer.judging.scorer import Scorer
from maskmill_trainer.metrics.training_log import WriteLine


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
        step, latest, settings = self.state.step, self.state.latest, self.state.settings
        due = step % settings.eval_every == 0 or step == settings.steps
        return due and bool(self.mix.held_out) and not (latest and latest.step == step)

    def evaluate(self, give_up: Callable[[], bool]) -> bool:
        """Score all held-out splits, and record that in the state and the log. Return False if it gave up first."""
        by_dataset = {}
        for name, (dataset, split) in self.mix.held_out.items():
            by_dataset[name] = self.scorer.score(dataset, split, listener=self.listener, give_up=give_up)
            if by_dataset[name].num_examples < dataset.split(split).rows:
                return False
            if not by_dataset[name].is_finite:
                raise self.watch.error("the held-out loss is not finite")
        scores = self._mean(by_dataset)
        self._record(
            Evaluation(step=self.state.step, scores=scores, by_dataset={} if self.mix.is_plain else by_dataset)
        )
        return True

    def _mean(self, by_dataset: dict[str, Scores]) -> Scores:
        """Weigh the datasets as training does. Those that are only scored count if no other has a held-out split."""
        weights = zip(self.mix.names, self.mix.weights, strict=True)
        trained_on = [(by_dataset[name], weight) for name, weight in weights if name in by_dataset]
        return weighted_mean(trained_on or [(scores, 1) for scores in by_dataset.values()])

    def _record(self, latest: Evaluation) -> None:
        state = self.state
        state.first, state.latest = state.first or latest, latest
        self.write("eval", dataclasses.asdict(latest.scores))
        for name, own in latest.by_dataset.items():
            self.write(f"eval/{name}", dataclasses.asdict(own))
        if (loss := latest.scores.masked_lm_loss) is None:
            return
        if state.step and (not state.best or loss < (state.best.scores.masked_lm_loss or 0)):
            state.best = latest
        summary = f"loss {loss:.3f}, accuracy {latest.scores.masked_lm_accuracy:.1%}"
        each = [f"; {name} {own.masked_lm_loss or 0:.3f}" for name, own in latest.by_dataset.items()]
        self.listener(Notice(f"Step {state.step:,}: held-out masked-LM {summary}{''.join(each)}"))
