"""The commands that train and score models, and their reports. PyTorch is imported only once one runs."""

import dataclasses
import os
from typing import TYPE_CHECKING

from maskmill.events import Listener
from maskmill.specs.training import EvalSpec, ExportSpec, TrainingSettings, TrainSpec
from maskmill_cli.reports import Report

if TYPE_CHECKING:
    from maskmill_trainer import TrainResult


def train(spec: TrainSpec, listener: Listener) -> Report:
    import maskmill_trainer

    result = maskmill_trainer.train(spec, listener)
    _leave_reporting_to_rank_zero()
    text = with_target(str(result), spec, result)
    return Report(dataclasses.asdict(result), text, eval_command(spec.datasets[0], spec.out, result))


def evaluate(spec: EvalSpec, listener: Listener) -> Report:
    import maskmill_trainer

    scores = maskmill_trainer.evaluate(spec, listener)
    _leave_reporting_to_rank_zero()
    return Report(dataclasses.asdict(scores), str(scores))


def export(spec: ExportSpec, listener: Listener) -> Report:
    import maskmill_trainer

    data = dataclasses.asdict(maskmill_trainer.export(spec, listener))
    return Report(data, f"The model is in {spec.out}, ready for `transformers`.")


def is_one_of_several() -> bool:
    """Return whether torchrun started this command in several processes."""
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def _leave_reporting_to_rank_zero() -> None:
    if is_one_of_several() and int(os.environ["RANK"]):
        raise SystemExit(0)


def with_target(text: str, spec: TrainingSettings, result: "TrainResult") -> str:
    """Return a finished run's report with whether it reached its target accuracy, if it had one."""
    if not (spec.target_accuracy and result.model):
        return text
    verb = "reached" if result.ended_by == "target_accuracy" else "did not reach"
    return f"{text}\nThe run {verb} the target accuracy of {spec.target_accuracy:.2%}."


def eval_command(dataset: str, run: str, result: "TrainResult") -> list[str] | None:
    """Return the command that scores a finished run on its first dataset."""
    if not result.model:
        return None
    first = next(iter(result.datasets.values()), result)
    return ["eval", dataset, "--checkpoint", run, *([] if first.after else ["--split", "train"])]
