"""How well a model does on some examples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from maskmill.system.tables import table

# With fewer, an interval is wider than most differences that matter, and is itself unsure.
_FEWEST_MASKS, _FEWEST_DOCUMENTS = 500, 5


@dataclass(frozen=True, repr=False)
class Scores:
    """How well a model does on some examples. A loss or an accuracy is None where there was nothing to score.

    The attributes from `masked_lm_loss_low` on are None for training steps, and for what an earlier release scored.

    Attributes:
        masked_lm_loss: The mean cross-entropy of the masked tokens, in nats.
        masked_lm_accuracy: The share of masked tokens whose likeliest guess is right, from 0 to 1.
        num_masked: The number of masked tokens.
        next_sentence_loss: The mean cross-entropy of the sentence pairs' labels.
        next_sentence_accuracy: The share of sentence pairs whose label is guessed right.
        num_examples: The number of examples. A packed row counts once.
        masked_lm_loss_low: The lower end of the loss's 95% interval over documents. None for a single document.
        masked_lm_loss_high: Its upper end.
        frequency_loss: The loss, on the same masks, of guessing by the tokens' frequencies in the training split.
        gain_low: The lower end of the paired 95% interval of `frequency_loss - masked_lm_loss`.
        gain_high: Its upper end.
        num_documents: The number of documents that the intervals rest on.
        hidden_gain_low: As `gain_low`, for only the tokens that the model saw as [MASK], and so could not copy.
        hidden_gain_high: That interval's upper end.
    """

    masked_lm_loss: float | None
    masked_lm_accuracy: float | None
    num_masked: int
    next_sentence_loss: float | None
    next_sentence_accuracy: float | None
    num_examples: int
    masked_lm_loss_low: float | None = None
    masked_lm_loss_high: float | None = None
    frequency_loss: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    num_documents: int | None = None
    hidden_gain_low: float | None = None
    hidden_gain_high: float | None = None

    @property
    def is_finite(self) -> bool:
        return math.isfinite((self.masked_lm_loss or 0) + (self.next_sentence_loss or 0))

    def __repr__(self) -> str:
        lines = [scores_table("", {"score": self}), *verdict_on(self)]
        if not self.num_masked:
            lines.append("Nothing is masked in these examples, so there is no masked-LM score.")
        return "\n".join(lines)


def plain_figures(scores: Scores) -> dict[str, float | None]:
    """Return the figures that training steps have too, by name."""
    return {name: value for name, value in vars(scores).items() if name in _PLAIN_ROWS}


_PLAIN_ROWS = {
    "masked_lm_loss": ("Masked-LM loss", ".4f"),
    "masked_lm_accuracy": ("Masked-LM accuracy", ".2%"),
    "next_sentence_loss": ("Next-sentence loss", ".4f"),
    "next_sentence_accuracy": ("Next-sentence accuracy", ".2%"),
    "num_masked": ("Masked tokens", ","),
    "num_examples": ("Examples", ","),
}
RANDOM_HEAD = (
    "The starting weights had no masked-LM head, so the first score is that of a random one. The fall in the loss "
    "shows a new head learning, and not that the encoder got better: `maskmill probe` tells that."
)


def shown(value: float | None, style: str = ".4f") -> str:
    return "none" if value is None else format(value, style)


def shown_interval(low: float | None, high: float | None) -> str:
    return "none" if low is None or high is None else f"{max(0, low):.3f} to {high:.3f}"


def scores_table(title: str, columns: dict[str, Scores]) -> str:
    """Return several scores side by side, each under its name."""
    rows, scores = [[title, *columns]], columns.values()
    for name, (label, style) in _PLAIN_ROWS.items():
        rows.append([label, *(shown(getattr(each, name), style) for each in scores)])
    if any(each.num_documents for each in scores):
        rows[2:2] = [
            [
                "  95% interval",
                *(shown_interval(each.masked_lm_loss_low, each.masked_lm_loss_high) for each in scores),
            ],
            ["  by token frequencies", *(shown(each.frequency_loss) for each in scores)],
        ]
    return table(rows)


def verdict_on(scores: Scores, with_advice: bool = True) -> list[str]:
    """Return sentences on whether the model has beaten token frequencies, as far as these examples can tell."""
    if scores.masked_lm_loss is None or scores.num_documents is None:
        return []
    lines = []
    if scores.frequency_loss is not None:
        gain = scores.frequency_loss - scores.masked_lm_loss
        figures = f"{'lower' if gain > 0 else 'higher'} by {abs(gain):.3f}"
        if scores.gain_high is not None:
            figures += f" ± {scores.gain_high - gain:.3f}"
        if (scores.gain_low or 0) > 0 and scores.hidden_gain_low is not None and scores.hidden_gain_low <= 0:
            lines.append(
                f"At [MASK] the model has not beaten token frequencies beyond noise. Its loss is {figures}, but that "
                "counts the tokens that masking leaves as they are, which it can copy."
            )
        elif (scores.gain_low or 0) > 0:
            lines.append(f"The model beats token frequencies: its loss is {figures}.")
        elif gain > 0:
            lines.append(f"The model has not beaten token frequencies beyond noise: its loss is {figures}.")
        else:
            lines.append(f"The model has not beaten token frequencies: its loss is {figures}.")
    if scores.num_masked < _FEWEST_MASKS or scores.num_documents < _FEWEST_DOCUMENTS:
        lines.append(
            f"This sample is too small to tell how good the model is: {scores.num_masked:,} masked tokens from "
            f"{scores.num_documents:,} document(s)."
        )
        if with_advice:
            lines[-1] += " Score more text: --eval-fraction or --eval-input hold out more."
    return lines


def weighted_mean(parts: Sequence[tuple[Scores, float]]) -> Scores:
    """Return the mean of several datasets' scores, each with its weight. The counts are sums."""
    if len(parts) == 1:
        return parts[0][0]
    masked = [(scores, weight) for scores, weight in parts if scores.num_masked]

    def mean(name: str) -> float | None:
        known = [(value, weight) for scores, weight in parts if (value := getattr(scores, name)) is not None]
        return sum(value * weight for value, weight in known) / sum(weight for _, weight in known) if known else None

    def interval(ends_of: Callable[[Scores], tuple[float | None, float | None]]) -> tuple[float | None, float | None]:
        """Combine the datasets' intervals. Their errors are independent, and so add in squares."""
        centre, margins = 0.0, []
        for scores, weight in masked:
            (low, high), share = ends_of(scores), weight / sum(weight for _, weight in masked)
            if low is None or high is None:
                return None, None
            centre += share * (low + high) / 2
            margins.append(share * (high - low) / 2)
        return (centre - math.hypot(*margins), centre + math.hypot(*margins)) if margins else (None, None)

    low, high = interval(lambda scores: (scores.masked_lm_loss_low, scores.masked_lm_loss_high))
    gain_low, gain_high = interval(lambda scores: (scores.gain_low, scores.gain_high))
    hidden_low, hidden_high = interval(lambda scores: (scores.hidden_gain_low, scores.hidden_gain_high))
    return Scores(
        masked_lm_loss=mean("masked_lm_loss"),
        masked_lm_accuracy=mean("masked_lm_accuracy"),
        num_masked=sum(scores.num_masked for scores, _ in parts),
        next_sentence_loss=mean("next_sentence_loss"),
        next_sentence_accuracy=mean("next_sentence_accuracy"),
        num_examples=sum(scores.num_examples for scores, _ in parts),
        masked_lm_loss_low=low,
        masked_lm_loss_high=high,
        frequency_loss=mean("frequency_loss") if all(each.frequency_loss is not None for each, _ in masked) else None,
        gain_low=gain_low,
        gain_high=gain_high,
        num_documents=sum(scores.num_documents or 0 for scores, _ in parts) or None,
        hidden_gain_low=hidden_low,
        hidden_gain_high=hidden_high,
    )
