"""Where a model's weights came from. A run's state and its card carry this, for later runs to inherit."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel


class AboutData(BaseModel):
    """What a run remembers of a dataset, which may be gone when its model is published. Paths are cut to names."""

    sources: list[dict[str, Any]]
    tokenizer: dict[str, Any] | None
    settings: dict[str, Any]
    max_seq_length: int


class Phase(BaseModel):
    """One run on the way to a model, up to the step whose weights were taken further."""

    steps: int
    tokens: int
    max_seq_length: int | None = None  # None where an earlier release did not record it.
    data: list[str] = []  # The names of the inputs, without their folders.
    masked_lm_loss: float | None = None  # Held out, at its end.


@dataclass(frozen=True)
class VocabularyChange:
    """How a run gave trained weights other tokens: how many rows it `copied`, and how many it `composed` anew."""

    copied: int
    composed: int

    def __str__(self) -> str:
        total = self.copied + self.composed
        return f"Of the {total:,} tokens, {self.copied:,} were copied, and {self.composed:,} composed from old pieces."


class Origin(BaseModel):
    """What is known of the weights that a run starts from."""

    started_from: str | None = None  # The weights before the first phase, if they were not random.
    phases: list[Phase] = []
    base_model: str | None = None
    license: str | None = None
    language: list[str] = []
