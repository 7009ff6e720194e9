"""What `compare` reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from maskmill.system.tables import table


@dataclass(frozen=True)
class Difference:
    """A model's bits per byte less the first model's, with the paired 95% interval. Below 0 is better."""

    score: float
    low: float | None
    high: float | None
    beyond_noise: bool


@dataclass(frozen=True)
class TextScore:
    """A model's result on some text.

    Attributes:
        score: The bits that it needs for a byte of the hidden words. Lower is better.
        low: The lower end of the 95% interval over documents, or None if there is only one.
        high: Its upper end.
        bits_per_byte: The same as `score`.
        difference: How it differs from the first model.
        unknown_share: The share of the hidden bytes that its vocabulary cannot spell.
    """

    score: float
    low: float | None
    high: float | None
    bits_per_byte: float
    difference: Difference
    unknown_share: float


@dataclass(frozen=True)
class ModelScore(TextScore):
    """A model's result on all texts together, and in `texts` on each, by its name."""

    checkpoint: str
    texts: dict[str, TextScore]


@dataclass(frozen=True)
class Hidden:
    """What was hidden in a text: its words, their bytes as UTF-8, and the documents that the intervals rest on."""

    words: int
    bytes: int
    documents: int


@dataclass(frozen=True, repr=False)
class CompareResult:
    """How some models did on the same hidden words.

    Attributes:
        results: One for each checkpoint, in order.
        texts: What was hidden in each text, by its name.
        max_seq_length: The most tokens that a model saw at once.
        settings: Each setting in which the runs differ, with a value for each checkpoint. None where it has none.
        notes: Remarks on how to read the scores.
        plot: The file of curves, if one was drawn.
    """

    results: list[ModelScore]
    texts: dict[str, Hidden]
    max_seq_length: int
    settings: dict[str, list[Any]]
    notes: list[str]
    plot: str | None

    def __repr__(self) -> str:
        lines = ["Bits per byte of the hidden words, with 95% intervals. Lower is better.", table(self._scores())]
        if self.settings:
            rows = [[name, *map(_as_text, values)] for name, values in self.settings.items()]
            titles = ["Setting", *(result.checkpoint for result in self.results)]
            lines += ["The runs differ in:", table([titles, *rows])]
        lines += self.notes
        if self.plot:
            lines.append(f"The curves are in {self.plot}.")
        return "\n".join(lines)

    def _scores(self) -> list[list[str]]:
        names = [Path(name).name for name in self.texts]
        rows = [["", *(names if len(set(names) - {""}) == len(names) else self.texts)]]
        for number, result in enumerate(self.results):
            scores = result.texts.values()
            rows.append([result.checkpoint, *(_with_margin(each.score, each.high, ".3f") for each in scores)])
            if number:
                rows.append(["  against the first", *(_with_verdict(each.difference) for each in scores)])
            if any(each.unknown_share for each in scores):
                rows.append(["  in unknown tokens", *(f"{each.unknown_share:.1%}" for each in scores)])
        rows.append(["Hidden words", *(f"{hidden.words:,}" for hidden in self.texts.values())])
        return [*rows, ["Documents", *(f"{hidden.documents:,}" for hidden in self.texts.values())]]


def _with_margin(score: float, high: float | None, style: str) -> str:
    return format(score, style) if high is None else f"{score:{style}} ± {high - score:.3f}"


def _with_verdict(difference: Difference) -> str:
    if difference.score == 0:
        return "no difference"
    verdict = "better" if difference.score < 0 else "worse"
    if not difference.beyond_noise:
        verdict = "within noise"
    return f"{verdict}: {_with_margin(difference.score, difference.high, '+.3f')}"


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value)) or "none"
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
