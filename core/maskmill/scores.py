"""How well a model does on some examples."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Scores:
    """A loss or an accuracy is None where there was nothing to score."""

    masked_lm_loss: float | None
    masked_lm_accuracy: float | None
    num_masked: int
    next_sentence_loss: float | None
    next_sentence_accuracy: float | None
    num_examples: int

    @property
    def is_finite(self) -> bool:
        return math.isfinite((self.masked_lm_loss or 0) + (self.next_sentence_loss or 0))
