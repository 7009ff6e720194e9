"""The settings of the commands that judge trained models."""

from pydantic import Field

from maskmill.specs import Location, Locations, SeedSetting
from maskmill.specs.data import ReadingSettings
from maskmill.specs.training import Count, DeviceSettings, Precision


class JudgingSettings(DeviceSettings, SeedSetting):
    """The models to judge, and where they run."""

    checkpoints: Locations = Field(
        min_length=1, description="Runs, checkpoints in any format, or hub names. The others are held to the first."
    )
    precision: Precision = Field("fp32", description="auto: bf16 where the hardware has it.")


class CompareSpec(ReadingSettings, JudgingSettings):
    """What `compare` scores: the models `checkpoints`, on the same hidden words of each `text`."""

    text: Locations = Field(min_length=1, description="Files, folders or globs of held-out text. Each gets a column.")
    plot: Location | None = Field(None, description="Draw the runs' curves into this .png, .svg or .pdf file.")
    words: Count = Field(5000, ge=1, le=1_000_000, description="Most words to hide in each text.")
    max_seq_length: int | None = Field(
        None,
        ge=8,
        le=8192,
        description="Most tokens that a model sees at once. Default: 128, or the least that a model was trained on.",
    )
    batch_size: int = Field(32, ge=1, description="Passages in memory at once. It does not change the result.")
