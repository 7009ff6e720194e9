"""How well a model does on some examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from maskmill.system.tables import table


@dataclass(frozen=True, repr=False)
class Scores:
    """How well a model does on some examples. A loss or an accuracy is None where there was nothing to score.

    Attributes:
        masked_lm_loss: The mean cross-entropy of the masked tokens, in nats.
        masked_lm_accuracy: The share of masked tokens whose likeliest guess is right, from 0 to 1.
        num_masked: The number of masked tokens.
        next_sentence_loss: The mean cross-entropy of the sentence pairs' labels.
        next_sentence_accuracy: The share of sentence pairs whose label is guessed right.
        num_examples: The number of examples. A packed row counts once.
    """

    masked_lm_loss: float | None
    masked_lm_accuracy: float | None
    num_masked: int
    next_sentence_loss: float | None
    next_sentence_accuracy: float | None
    num_examples: int

    @property
    def is_finite(self) -> bool:
        return math.isfinite((self.masked_lm_loss or 0) + (self.next_sentence_loss or 0))

    def __repr__(self) -> str:
        lines = [scores_table("", {"score": self})]
        if not self.num_masked:
            lines.append("Nothing is masked in these examples, so there is no masked-LM score.")
        return "\n".join(lines)


_SCORE_ROWS = {
    "masked_lm_loss": ("Masked-LM loss", ".4f"),
    "masked_lm_accuracy": ("Masked-LM accuracy", ".2%"),
    "next_sentence_loss": ("Next-sentence loss", ".4f"),
    "next_sentence_accuracy": ("Next-sentence accuracy", ".2%"),
    "num_masked": ("Masked tokens", ","),
    "num_examples": ("Examples", ","),
}


def scores_table(title: str, columns: dict[str, Scores]) -> str:
    """Return several scores side by side, each under its name."""
    rows = [[title, *columns]]
    for name, (label, style) in _SCORE_ROWS.items():
        values = (getattr(scores, name) for scores in columns.values())
        rows.append([label, *("none" if value is None else format(value, style) for value in values)])
    return table(rows)


def weighted_mean(parts: Sequence[tuple[Scores, float]]) -> Scores:
    """Return the mean of several datasets' scores, each with its weight. The counts are sums."""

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
