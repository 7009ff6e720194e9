"""How well a model does on some examples."""

import math
from collections.abc import Sequence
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


def weighted_mean(parts: Sequence[tuple[Scores, float]]) -> Scores:
    """Of several datasets' scores, each with its weight. The counts are sums."""

    def mean(name: str) -> float | None:
        known = [(value, weight) for scores, weight in parts if (value := getattr(scores, name)) is not None]
        return sum(value * weight for value, weight in known) / sum(weight for _, weight in known) if known else None

    return Scores(
        masked_lm_loss=mean("masked_lm_loss"),
        masked_lm_accuracy=mean("masked_lm_accuracy"),
        num_masked=sum(scores.num_masked for scores, _ in parts),
        next_sentence_loss=mean("next_sentence_loss"),
        next_sentence_accuracy=mean("next_sentence_accuracy"),
        num_examples=sum(scores.num_examples for scores, _ in parts),
    )
