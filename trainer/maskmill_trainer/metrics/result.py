"""What a run reports when it ends."""

from dataclasses import dataclass, field
from typing import Any, Literal

from maskmill.runs.comparison import CompareResult
from maskmill.runs.lineage import VocabularyChange
from maskmill.runs.mix import Extent, Mix
from maskmill.runs.run_folder import RunFolder
from maskmill.runs.scores import RANDOM_HEAD, Scores, scores_table, shown, shown_interval, verdict_on
from maskmill.runs.state import RunState
from maskmill.system.tables import table
from maskmill.system.units import duration
from maskmill.tasks.results import ProbeTrack

Ending = Literal["steps", "target_accuracy", "max_time"]  # The setting that ended it.


@dataclass(frozen=True)
class DatasetResult:
    """One dataset's share of the tokens, the tokens trained on, and its first and latest held-out scores."""

    weight: float  # 0 for one that was only scored.
    tokens: int
    before: Scores | None
    after: Scores | None


@dataclass(frozen=True, repr=False)
class TrainResult:
    """How a run ended. Counts and times are those of the whole run, over all its starts.

    Attributes:
        ended_by: The setting that ended it: "steps", "target_accuracy" or "max_time".
        model: The folder that `transformers` loads, or None if `max_time` stopped the run before its end.
        checkpoint: The newest checkpoint.
        best_checkpoint: The checkpoint with the lowest held-out masked-LM loss, if there is a held-out split.
        steps: The steps taken.
        skipped_steps: Those among them that changed nothing, as the loss or the gradient was not finite.
        tokens: The tokens trained on.
        seconds: The time spent in steps, without evaluating and saving.
        train: The scores over the steps of the log's last line.
        before: The first held-out scores, if there is a held-out split.
        after: The latest held-out scores.
        datasets: The result for each dataset by its name, where there are several.
        epochs: Passes over the examples, or None if the data was still being prepared at the end.
        text_passes: Passes over the text, of which an epoch is `dupe_factor`. None for adopted records too.
        random_head: Whether `before` is the score of trained weights with a random masked-LM head.
        probe: The first and the latest score of the setting `probe`, if it was given.
        vocabulary: How many tokens were `copied` and how many `composed`, if the vocabulary was grown or transplanted.
        chosen: The settings that `budget` chose, with the lengths that the run ended with.
        comparison: With `budget` and `init_checkpoint`, `compare`'s result for the starting weights and the model.
    """

    ended_by: Ending
    model: str | None
    checkpoint: str
    best_checkpoint: str | None
    steps: int
    skipped_steps: int
    tokens: int
    seconds: float
    train: Scores | None
    before: Scores | None
    after: Scores | None
    datasets: dict[str, DatasetResult] = field(default_factory=dict)
    epochs: float | None = None
    text_passes: float | None = None
    random_head: bool = False
    probe: ProbeTrack | None = None
    vocabulary: VocabularyChange | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    comparison: CompareResult | None = None

    def __repr__(self) -> str:
        extent = "" if self.epochs is None else f": {Extent(self.epochs, self.text_passes)}"
        lines = [f"Trained {self.steps:,} steps on {self.tokens:,} tokens in {duration(self.seconds)}{extent}."]
        if self.vocabulary:
            lines.append(str(self.vocabulary))
        if self.skipped_steps:
            lines.append(f"{self.skipped_steps:,} of them were skipped, as their loss or gradient was not finite.")
        if not self.model:
            lines.append(f"The time is up. The run is saved in {self.checkpoint}, and the same command goes on.")
            return "\n".join(lines)
        if self.before and self.after:
            lines.append(scores_table("Held out", {"before": self.before, "after": self.after}))
        elif self.train:
            lines.append(scores_table("Training data", {"last steps": self.train}))
        if self.datasets:
            lines.append(_datasets_table(self.datasets))
        if self.after:
            lines += verdict_on(self.after)
        if self.before and self.random_head:
            lines.append(RANDOM_HEAD)
        if self.probe:
            lines.append(self.probe.shown(self.probe.task))
        if self.comparison:
            lines += ["", str(self.comparison), ""]
        if self.best_checkpoint not in (None, self.checkpoint):
            lines.append(f"An earlier checkpoint had the lowest held-out loss: {self.best_checkpoint}")
        return "\n".join([*lines, f"The model is in {self.model}, ready for `transformers`."])


def _datasets_table(datasets: dict[str, DatasetResult]) -> str:
    rows = [["Dataset", "weight", "tokens", "loss before", "loss after", "95% interval", "by token frequencies"]]
    for name, own in datasets.items():
        figures = [shown(each.masked_lm_loss if each else None) for each in (own.before, own.after)]
        if after := own.after:
            figures += [
                shown_interval(after.masked_lm_loss_low, after.masked_lm_loss_high),
                shown(after.frequency_loss),
            ]
        else:
            figures += ["none", "none"]
        rows.append([name, f"{own.weight:.1%}", f"{own.tokens:,}", *figures])
    return table(rows)


def result_of(ending: Ending, state: RunState, run: RunFolder, mix: Mix) -> TrainResult:
    before, after = (each.by_dataset if each else {} for each in (state.first, state.latest))
    shares = dict.fromkeys(mix.names + list(mix.held_out), (0.0, 0))
    for name, data in zip(mix.names, state.data, strict=True):
        shares[name] = data.weight, data.tokens if len(state.data) > 1 else state.tokens
    datasets = {name: DatasetResult(*share, before.get(name), after.get(name)) for name, share in shares.items()}
    examples = state.step * state.settings.batch_size
    extent = mix.extent(round(state.tokens / mix.tokens_per_example) if state.settings.start_length else examples)
    return TrainResult(
        ended_by=ending,
        model=None if ending == "max_time" else str(run.model),
        checkpoint=str(run.checkpoints.at(state.step)),
        best_checkpoint=str(run.checkpoints.at(state.best.step)) if state.best else None,
        steps=state.step,
        skipped_steps=state.skipped_steps,
        tokens=state.tokens,
        seconds=state.seconds,
        train=state.train,
        before=state.first.scores if state.first else None,
        after=state.latest.scores if state.latest else None,
        datasets={} if mix.is_plain else datasets,
        epochs=extent.epochs if extent else None,
        text_passes=extent.text_passes if extent else None,
        random_head=state.random_head,
        probe=state.probe,
        chosen=state.plan.settings_at(state.step) if state.plan else {},
        vocabulary=state.vocabulary,
    )
