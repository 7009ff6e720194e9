"""The settings of `run`, which joins those of cleaning, preparing and training."""

from typing import Self

from pydantic import Field, model_validator

from maskmill.errors import SettingError
from maskmill.phrases import Phrase, Setting
from maskmill.specs import Location, OutputSettings
from maskmill.specs.cleaning import RunCleaningSettings
from maskmill.specs.data import AlgorithmSetting, PipelineSettings
from maskmill.specs.training import TrainingSettings


class WholeRunSettings(RunCleaningSettings, AlgorithmSetting, TrainingSettings, PipelineSettings):
    """All that `run` takes besides its folder, which the service chooses for a job."""

    tokenizer: Location | None = Field(
        None,
        description="Default: that of --init-checkpoint, dna6 or protein for FASTA, or else a new one.",
    )
    vocab_size: int = Field(30_000, ge=16, le=2_000_000, description="Most tokens in a new vocabulary.")
    extend_vocab: int | None = Field(
        None, ge=1, le=2_000_000, description="Add so many pieces of this text to --init-checkpoint's vocabulary."
    )

    @model_validator(mode="after")
    def _check_extension(self) -> Self:
        if self.extend_vocab and not self.init_checkpoint:
            raise SettingError(Phrase("{extend_vocab} is for trained weights."), Phrase("Give {init_checkpoint}."))
        if self.extend_vocab and (self.tokenizer or self.transplant_vocab):
            other = Setting("tokenizer" if self.tokenizer else "transplant_vocab")
            raise SettingError(Phrase("{extend_vocab} and {} both choose the vocabulary.", other), "Give one of them.")
        return self


class RunSpec(WholeRunSettings, OutputSettings):
    """What `run` does: make a vocabulary from `inputs` unless one is given, prepare them, and train, all in `out`."""
