"""The commands that train and score models, and their reports. PyTorch is imported only once one runs."""

import dataclasses
import os
import time
from typing import TYPE_CHECKING

from pydantic import Field

from maskmill.events import Event, Listener, Notice
from maskmill.runs.budget import Clock
from maskmill.specs.training import EvalSpec, ExportSpec, TrainingSettings, TrainSpec
from maskmill_cli.reports import Report

if TYPE_CHECKING:
    from maskmill_trainer import TrainResult


_SECONDS_TO_START_AND_END_PYTHON = 1.5


class TrainCommand(TrainSpec):
    """The settings of `train`, and the flag that only shows its plan."""

    dry_run: bool = Field(False, description="Measure this machine, show the plan and each size's speed, and stop.")


def command_clock() -> Clock:
    """Start the clock of a budget that covers this whole process."""
    return Clock(time.monotonic(), _SECONDS_TO_START_AND_END_PYTHON)


def train(spec: TrainSpec, listener: Listener) -> Report:
    clock, is_dry = command_clock(), isinstance(spec, TrainCommand) and spec.dry_run
    from maskmill_trainer.budget.preview import preview
    from maskmill_trainer.training import train_by

    if not isinstance(spec, TrainCommand):
        listener = _without_budget_hints(listener)
    spec = TrainSpec.parse(spec.given(TrainSpec))
    if is_dry:
        plan = preview(spec, listener)
        return Report(dataclasses.asdict(plan), str(plan))
    result = train_by(clock, spec, listener)
    _leave_reporting_to_rank_zero()
    text = with_target(str(result), spec, result)
    return Report(dataclasses.asdict(result), text, eval_command(spec.datasets[0], spec.out, result))


def _without_budget_hints(listener: Listener) -> Listener:
    """Return a listener for the old scripts' command lines, which have no such flag."""

    def listen(event: Event) -> None:
        if not (isinstance(event, Notice) and "budget" in getattr(event.message, "settings", ())):
            listener(event)

    return listen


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
