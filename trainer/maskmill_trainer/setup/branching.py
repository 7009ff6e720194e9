"""A run that goes on from another's checkpoint, with its optimizer's state."""

import contextlib
from typing import Any

from maskmill.errors import InputError
from maskmill.runs.checkpoint_store import RunState, checkpoint_to_branch, read_state, verified_state
from maskmill.runs.run_folder import RunFolder
from maskmill.specs.training import TrainSpec
from maskmill.storage.folder import Folder
from maskmill_trainer.optim.schedule import Schedule

_INHERITED = (
    "seed",
    "batch_size",
    "optimizer",
    "beta1",
    "beta2",
    "epsilon",
    "bias_correction",
    "weight_decay",
    "max_grad_norm",
)


def parent_of(name: str, verify: bool = True) -> tuple[Folder, RunState]:
    folder = checkpoint_to_branch(name)
    try:
        return folder, verified_state(folder) if verify else read_state(folder)
    except ValueError as error:
        raise InputError(f"{folder} is damaged: {error}. Branch from another checkpoint.") from None


def with_inherited(spec: TrainSpec) -> TrainSpec:
    """Fill in what a branch leaves unsaid. One that resumes has that in its own checkpoints, and needs no parent."""
    if not spec.branch_from:
        return spec
    settings = None if spec.overwrite else _own_settings(RunFolder(spec.out))
    if settings is None:
        folder, parent = parent_of(spec.branch_from, verify=False)
        settings = {**parent.settings, "learning_rate": Schedule.saved(parent.settings).rate(parent.step)}
        if not (spec.learning_rate or settings["learning_rate"] > 0):
            raise InputError(f"At {folder} the rate has decayed to 0. Give --learning-rate, or an earlier checkpoint.")
    inherited = {name: settings[name] for name in (*_INHERITED, "learning_rate")}
    given = {name: value for name, value in spec.given(TrainSpec).items() if value is not None}
    return TrainSpec.parse({**inherited, **given})


def _own_settings(run: RunFolder) -> dict[str, Any] | None:
    for step in reversed(run.checkpoints.steps()):
        with contextlib.suppress(ValueError):
            return read_state(run.checkpoints.at(step)).settings
    return None
