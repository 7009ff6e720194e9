"""What a run reports when it ends."""

from dataclasses import dataclass, field
from typing import Literal

from maskmill.runs.checkpoint_store import RunState
from maskmill.runs.mix import Extent, Mix
from maskmill.runs.run_folder import RunFolder
from maskmill.runs.scores import Scores, scores_table
from maskmill.system.tables import table
from maskmill.system.units import duration

Ending = Literal["steps", "target_accuracy", "max_time"]  # The setting that ended it.


@dataclass(frozen=True)
class DatasetResult:
    weight: float  # 0 for one that was only scored.
    tokens: int
    before: Scores | None
    after: Scores | None


@dataclass(frozen=True, repr=False)
class TrainResult:
    """Counts and times are those of the whole run, over all its starts."""

    ended_by: Ending
    model: str | None  # The folder that `transformers` loads; None until the run is finished.
    checkpoint: str
    best_checkpoint: str | None  # By held-out masked-LM loss.
    steps: int
    skipped_steps: int
    tokens: int
    seconds: float  # Spent in steps.
    train: Scores | None  # Over the steps of the log's last line.
    before: Scores | None  # The first evaluation, if there is a held-out split.
    after: Scores | None  # The latest.
    datasets: dict[str, DatasetResult] = field(default_factory=dict)  # By name, where there are several.
    epochs: float | None = None  # None if the data was still being prepared at the end.
    text_passes: float | None = None  # An epoch is --dupe-factor passes over the text. None for adopted records too.

    def __repr__(self) -> str:
        extent = "" if self.epochs is None else f": {Extent(self.epochs, self.text_passes)}"
        lines = [f"Trained {self.steps:,} steps on {self.tokens:,} tokens in {duration(self.seconds)}{extent}."]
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
        if self.best_checkpoint not in (None, self.checkpoint):
            lines.append(f"An earlier checkpoint had the lowest held-out loss: {self.best_checkpoint}")
        return "\n".join([*lines, f"The model is in {self.model}, ready for `transformers`."])


def _datasets_table(datasets: dict[str, DatasetResult]) -> str:
    rows = [["Dataset", "weight", "tokens", "loss before", "loss after"]]
    for name, own in datasets.items():
        losses = (
            f"{each.masked_lm_loss:.4f}" if each and each.num_masked else "none" for each in (own.before, own.after)
        )
        rows.append([name, f"{own.weight:.1%}", f"{own.tokens:,}", *losses])
    return table(rows)


def result_of(ending: Ending, state: RunState, run: RunFolder, mix: Mix) -> TrainResult:
    before, after = (each.by_dataset if each else {} for each in (state.first, state.latest))
    shares = dict.fromkeys(mix.names + list(mix.held_out), (0.0, 0))
    for name, data in zip(mix.names, state.data, strict=True):
        shares[name] = data.weight, data.tokens if len(state.data) > 1 else state.tokens
    datasets = {name: DatasetResult(*share, before.get(name), after.get(name)) for name, share in shares.items()}
    extent = mix.extent(state.step * state.settings["batch_size"])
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
    )
