"""A run that goes on from another's checkpoint, with its optimizer's state."""

import contextlib

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import checkpoint_to_branch, read_state, verified_state
from maskmill.runs.run_folder import RunFolder
from maskmill.runs.state import RunSettings, RunState
from maskmill.specs.training import TrainSpec
from maskmill.storage.folder import Folder
from maskmill_trainer.optim.schedule import Schedule

_INHERITED = {
    "seed",
    "batch_size",
    "optimizer",
    "learning_rate",
    "beta1",
    "beta2",
    "epsilon",
    "bias_correction",
    "weight_decay",
    "max_grad_norm",
}


def parent_of(name: str, verify: bool = True) -> tuple[Folder, RunState]:
    """Return the checkpoint that `name` means, and its state."""
    folder = checkpoint_to_branch(name)
    try:
        return folder, verified_state(folder) if verify else read_state(folder)
    except ValueError as error:
        raise InputError(f"{folder} is damaged: {error}.", "Branch from another checkpoint.") from None


def with_inherited(spec: TrainSpec) -> TrainSpec:
    """Give a branch its parent's settings where it names none. One that resumes needs no parent for that."""
    if not spec.branch_from:
        return spec
    settings = None if spec.overwrite else _own_settings(RunFolder(spec.out))
    if settings is None:
        folder, parent = parent_of(spec.branch_from, verify=False)
        rate = Schedule.saved(parent.settings).rate(parent.step)
        if not (spec.learning_rate or rate > 0):
            raise InputError(
                f"At {folder} the rate has decayed to 0.", Phrase("Give {learning_rate}, or an earlier checkpoint.")
            )
        settings = parent.settings.model_copy(update={"learning_rate": rate})
    inherited = settings.model_dump(include=_INHERITED)
    return TrainSpec.parse({**inherited, **spec.stated})


def _own_settings(run: RunFolder) -> RunSettings | None:
    for step in reversed(run.checkpoints.steps()):
        with contextlib.suppress(ValueError):
            return read_state(run.checkpoints.at(step)).settings
    return None
