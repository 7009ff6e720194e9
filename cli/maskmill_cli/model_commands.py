"""The commands that train and score models, and their reports. PyTorch is imported only once one runs."""

import dataclasses
import os
from typing import TYPE_CHECKING

from maskmill.events import Listener
from maskmill.specs.training import EvalSpec, ExportSpec, TrainSpec
from maskmill.system.units import duration
from maskmill_cli.reports import Report, table

if TYPE_CHECKING:
    from maskmill_trainer import Scores, TrainResult


def train(spec: TrainSpec, listener: Listener) -> Report:
    import maskmill_trainer

    result = maskmill_trainer.train(spec, listener)
    _leave_reporting_to_rank_zero()
    return training_report(spec, result)


def evaluate(spec: EvalSpec, listener: Listener) -> Report:
    import maskmill_trainer

    scores = maskmill_trainer.evaluate(spec, listener)
    _leave_reporting_to_rank_zero()
    lines = [scores_table("", {"score": scores})]
    lines += ["Nothing is masked in these examples, so there is no masked-LM score."] * (not scores.num_masked)
    return Report(dataclasses.asdict(scores), "\n".join(lines))


def export(spec: ExportSpec, listener: Listener) -> Report:
    from maskmill_trainer.exporting import export_checkpoint

    mismatch = export_checkpoint(spec, listener)
    data = {"model": spec.out, "missing": list(mismatch.missing), "unused": mismatch.unused}
    return Report(data, f"The model is in {spec.out}, ready for `transformers`.")


def is_one_of_several() -> bool:
    """Whether torchrun started this command in several processes."""
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def _leave_reporting_to_rank_zero() -> None:
    if is_one_of_several() and int(os.environ["RANK"]):
        raise SystemExit(0)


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


def _datasets_table(result: "TrainResult") -> str:
    rows = [["Dataset", "weight", "tokens", "loss before", "loss after"]]
    for name, own in result.datasets.items():
        losses = (
            f"{each.masked_lm_loss:.4f}" if each and each.num_masked else "none" for each in (own.before, own.after)
        )
        rows.append([name, f"{own.weight:.1%}", f"{own.tokens:,}", *losses])
    return table(rows)


def training_report(spec: TrainSpec, result: "TrainResult") -> Report:
    from maskmill.runs.mix import Extent

    extent = "" if result.epochs is None else f": {Extent(result.epochs, result.text_passes)}"
    lines = [f"Trained {result.steps:,} steps on {result.tokens:,} tokens in {duration(result.seconds)}{extent}."]
    if result.skipped_steps:
        lines.append(f"{result.skipped_steps:,} of them were skipped, as their loss or gradient was not finite.")
    if not result.model:
        lines.append(f"--max-time is up. The run is saved in {result.checkpoint}, and the same command goes on.")
        return Report(dataclasses.asdict(result), "\n".join(lines))
    if result.before and result.after:
        lines.append(scores_table("Held out", {"before": result.before, "after": result.after}))
    elif result.train:
        lines.append(scores_table("Training data", {"last steps": result.train}))
    if result.datasets:
        lines.append(_datasets_table(result))
    if spec.target_accuracy:
        verb = "reached" if result.ended_by == "target_accuracy" else "did not reach"
        lines.append(f"The run {verb} the target accuracy of {spec.target_accuracy:.2%}.")
    if result.best_checkpoint not in (None, result.checkpoint):
        lines.append(f"An earlier checkpoint had the lowest held-out loss: {result.best_checkpoint}")
    lines.append(f"The model is in {result.model}, ready for `transformers`.")
    split = (
        []
        if result.after and (not result.datasets or next(iter(result.datasets.values())).after)
        else ["--split", "train"]
    )
    return Report(
        dataclasses.asdict(result), "\n".join(lines), ["eval", spec.datasets[0], "--checkpoint", spec.out, *split]
    )
