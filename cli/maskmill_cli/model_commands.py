"""The commands that train and score models, and their reports. PyTorch is imported only once one runs."""

import dataclasses
from typing import TYPE_CHECKING

from maskmill.events import Listener
from maskmill.specs.training import EvalSpec, TrainSpec
from maskmill.units import duration
from maskmill_cli.reports import Report, table

if TYPE_CHECKING:
    from maskmill_trainer import Scores, TrainResult


def train(spec: TrainSpec, listener: Listener) -> Report:
    import maskmill_trainer

    return training_report(spec.dataset, spec.out, maskmill_trainer.train(spec, listener))


def evaluate(spec: EvalSpec, listener: Listener) -> Report:
    import maskmill_trainer

    scores = maskmill_trainer.evaluate(spec, listener)
    return Report(dataclasses.asdict(scores), scores_table("", {spec.split: scores}))


_SCORE_ROWS = {
    "masked_lm_loss": ("Masked-LM loss", ".4f"),
    "masked_lm_accuracy": ("Masked-LM accuracy", ".2%"),
    "next_sentence_loss": ("Next-sentence loss", ".4f"),
    "next_sentence_accuracy": ("Next-sentence accuracy", ".2%"),
    "num_masked": ("Masked tokens", ","),
    "num_examples": ("Examples", ","),
}


def scores_table(title: str, columns: "dict[str, Scores]") -> str:
    rows = [[title, *columns]]
    for name, (label, style) in _SCORE_ROWS.items():
        values = (getattr(scores, name) for scores in columns.values())
        rows.append([label, *("none" if value is None else format(value, style) for value in values)])
    return table(rows)


def training_report(dataset: str, run: str, result: "TrainResult") -> Report:
    if result.before and result.after:
        scores, split = scores_table("Held out", {"before": result.before, "after": result.after}), []
    else:
        scores, split = scores_table("Training data", {"last steps": result.train}), ["--split", "train"]
    lines = [
        f"Trained {result.steps:,} steps on {result.tokens:,} tokens in {duration(result.seconds)}.",
        scores,
        f"The model is in {result.model}, ready for `transformers`.",
    ]
    return Report(dataclasses.asdict(result), "\n".join(lines), ["eval", dataset, "--checkpoint", run, *split])
