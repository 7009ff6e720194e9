"""The contents of a checkpoint's state.json."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from maskmill.runs.budget import TrainingPlan
from maskmill.runs.lineage import AboutData, Origin, VocabularyChange
from maskmill.runs.scores import Scores
from maskmill.specs.training import USUAL_EVAL_EVERY, TrainSpec
from maskmill.tasks.results import ProbeTrack

CHECKPOINT_FORMAT_VERSION = 3


class RunSettings(TrainSpec):
    """A run's settings with every default worked out. One that is newer than a stored run has its default there."""

    model_config = ConfigDict(extra="ignore")

    steps: int
    learning_rate: float
    warmup_steps: int
    processes: int
    micro_batch_size: int
    # These belong to one command, and are not stored.
    overwrite: bool = Field(False, exclude=True)
    allow_changes: bool = Field(False, exclude=True)
    follow: bool = Field(False, exclude=True)

    def _check_training(self) -> Self:  # type: ignore[override]
        """Accept what a user may not give, such as epochs beside the steps that were worked out from them."""
        return self


class DataPosition(BaseModel):
    """How far a run has read one of its datasets."""

    fingerprint: str
    weight: float
    position: int  # Examples drawn so far, over all epochs.
    start: int = 0  # The position at step 0, for a branch that reads on where its parent was.
    tokens: int = 0  # Counted where there are several datasets.
    about: AboutData | None = None  # None where an earlier release started the run.


class SamplerState(BaseModel):
    version: int
    lanes: int = Field(ge=1)
    tracks: int = Field(1, ge=1)


class Evaluation(BaseModel):
    step: int
    scores: Scores
    by_dataset: dict[str, Scores] = {}  # Where there are several, of which `scores` is a weighted mean.


class RunState(BaseModel):
    """All that the next step depends on, besides the weights and the optimizer's state."""

    model_config = ConfigDict(defer_build=True)

    format_version: int = CHECKPOINT_FORMAT_VERSION
    step: int = Field(0, ge=0)
    settings: RunSettings
    data: list[DataPosition] = Field(min_length=1)
    sampler: SamplerState
    loss_scaler: dict[str, Any] = {}
    tokens: int = 0
    seconds: float = 0.0
    skipped_steps: int = 0
    train: Scores | None = None  # Over the steps of the log's last line.
    first: Evaluation | None = None
    latest: Evaluation | None = None
    best: Evaluation | None = None
    kept: list[int] = []  # The steps whose checkpoints are never pruned.
    sha256: dict[str, str] = {}  # Of the checkpoint's other files.
    model_sha256: str | None = None  # Of the weights in model/, where a later release wrote them as other bytes.
    inherited_updates: int = 0  # The updates that the optimizer's state had seen when this run branched off.
    random_head: bool = False  # Whether the trained weights that the run started from had no masked-LM head.
    new_weights: list[str] = []  # Those of the heads that they lacked, which alone are trained in `head_steps`.
    vocabulary: VocabularyChange | None = None
    origin: Origin = Origin()
    probe: ProbeTrack | None = None
    plan: TrainingPlan | None = None  # With a budget.
    budget_spent: float = 0.0  # The seconds that all commands took to get to this step.

    @property
    def updates(self) -> int:
        return self.inherited_updates + self.step - self.skipped_steps

    def set_micro_batch_size(self, size: int) -> None:
        self.settings = self.settings.model_copy(update={"micro_batch_size": size})

    @property
    def awaits_evaluation(self) -> bool:
        """Whether this step's weights are to be scored on the whole held-out split, and have not been yet."""
        is_due = self.step % (self.settings.eval_every or USUAL_EVAL_EVERY) == 0 or self.step == self.settings.steps
        return is_due and not (self.latest and self.latest.step == self.step)

    @property
    def has_reached_target(self) -> bool:
        """Whether this step's weights were evaluated, and have the target accuracy."""
        if not (self.settings.target_accuracy and self.latest and self.latest.step == self.step):
            return False
        return (self.latest.scores.masked_lm_accuracy or 0) >= self.settings.target_accuracy

    @property
    def is_finished(self) -> bool:
        return self.step >= self.settings.steps or self.has_reached_target
