"""The settings of the commands that judge trained models."""

from typing import Self

from pydantic import Field, model_validator

from maskmill.errors import SettingError
from maskmill.phrases import Phrase, Setting
from maskmill.specs import Location, Locations, SeedSetting, Spec
from maskmill.specs.data import ReadingSettings
from maskmill.specs.quantities import Count
from maskmill.specs.tasks import TaskSettings
from maskmill.specs.training import DeviceSettings, Precision

MASK, _MOST_MASKS = "[MASK]", 20


class JudgingSettings(DeviceSettings, SeedSetting):
    """The models to judge, and where they run."""

    checkpoints: Locations = Field(
        min_length=1, description="Runs, checkpoints in any format, or hub names. The others are held to the first."
    )
    precision: Precision = Field("fp32", description="auto: bf16 where the hardware has it.")


class CompareSettings(ReadingSettings, JudgingSettings):
    """All that `compare` takes besides the file for its plot. The dashboard draws a job's curves itself."""

    text: Locations = Field(min_length=1, description="Files, folders or globs of held-out text. Each gets a column.")
    words: Count = Field(5000, ge=1, le=1_000_000, description="Most words to hide in each text.")
    max_seq_length: int | None = Field(
        None,
        ge=8,
        le=8192,
        description="Most tokens that a model sees at once. Default: 128, or the least that a model was trained on.",
    )
    batch_size: int = Field(32, ge=1, description="Passages in memory at once. It does not change the result.")


class CompareSpec(CompareSettings):
    """What `compare` scores: the models `checkpoints`, on the same hidden words of each `text`."""

    plot: Location | None = Field(None, description="Draw the runs' curves into this .png, .svg or .pdf file.")


class ProbeSettings(TaskSettings, JudgingSettings):
    """All that `probe` takes besides its folder, which the service chooses for a job."""

    task: Location = Field(description="A labelled file: a table, JSON Lines, Parquet or CoNLL.")
    test: Location | None = Field(None, description="A file to test on. Default: folds of the task's own rows.")
    untrained: bool = Field(True, description="Also score an encoder of the first's shape with random weights.")
    finetune: bool = Field(False, description="Train the whole encoder, and not only a linear model on top.")
    seeds: int | None = Field(None, ge=1, le=100, description="Times to fine-tune. Default: 3, or 1 for each fold.")
    epochs: int | None = Field(
        None, ge=1, le=10_000, description="Passes of fine-tuning. Default: 3, or up to 20 for a small task."
    )
    batch_size: int = Field(32, ge=1, description="Rows in a step of fine-tuning.")
    learning_rate: float | None = Field(
        None, gt=0, description="Peak rate of fine-tuning. Default: 0.04 over the model's width, at most 3.1e-4."
    )

    @model_validator(mode="after")
    def _check_probe(self) -> Self:
        for name in ("seeds", "epochs", "learning_rate", "out"):
            if getattr(self, name, None) and not self.finetune:
                raise SettingError(Phrase("{} is for {finetune}.", Setting(name)), "Give that, or leave it out.")
        return self


class ProbeSpec(ProbeSettings):
    """What `probe` scores: the models `checkpoints`, on the labelled file `task`."""

    out: Location | None = Field(
        None, description="Folder for the fine-tuned model. Several go into 1/, 2/ and so on."
    )
    overwrite: bool = Field(False, description="Write into a folder that holds other files, replacing earlier output.")


class FillSpec(Spec):
    """What `fill` asks: the best guesses of the model `checkpoint`, for each mask of a `sentence`."""

    checkpoint: Location = Field(description="A run, a checkpoint in any format, or a hub name.")
    sentence: str = Field(max_length=10_000, description=f"Text with {MASK} for each token to guess, for any model.")
    guesses: int = Field(5, ge=1, le=100, description="How many to show for each mask.")

    @model_validator(mode="after")
    def _check_masks(self) -> Self:
        if not 1 <= self.sentence.count(MASK) <= _MOST_MASKS:
            fix = f"Write {MASK} in place of each word to guess."
            raise SettingError(Phrase("{sentence} needs from 1 to {} masks.", _MOST_MASKS), fix)
        return self
