"""What a run reports when it ends."""

from dataclasses import dataclass
from typing import Literal

from maskmill.checkpoint_store import RunState
from maskmill.run_folder import RunFolder
from maskmill.scores import Scores

Ending = Literal["steps", "target_accuracy", "max_time"]  # The setting that ended it.


@dataclass(frozen=True)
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


def result_of(ending: Ending, state: RunState, run: RunFolder) -> TrainResult:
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
    )
