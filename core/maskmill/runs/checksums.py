"""Checking the files of a model that is about to be used against the checksums that its run recorded."""

from collections.abc import Collection

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.runs.checkpoint_store import STATE, WEIGHTS, read_state
from maskmill.runs.run_folder import RunFolder
from maskmill.runs.state import RunState
from maskmill.storage.folder import Folder


def verify_checkpoint(folder: Folder, names: Collection[str], shown: str, listener: Listener) -> None:
    """Check those of the files `names` that are there. The others, such as the optimizer's, are not read."""
    if not (state := _state_of(folder, shown, listener)):
        return
    for name, expected in state.sha256.items():
        if name in names and folder.exists(name) and folder.sha256(name) != expected:
            raise InputError(
                f"{shown} is damaged: {name} does not match its checksum.",
                "Restore it, or name another checkpoint. "
                f"If you changed it on purpose, copy the folder without its {STATE}.",
            )


def verify_model(run: RunFolder, copy: Folder, listener: Listener) -> None:
    """Check the weights of a run's model, which `copy` holds on this machine. Its other files are the owner's."""
    step, steps = run.model_step(), run.checkpoints.steps()
    if steps and step < steps[-1]:
        message = f"{run.model} is older than the checkpoint of step {steps[-1]:,}. For that one, name {run.folder}."
        listener(Notice(message, warning=True))
    if step not in steps or not (state := _state_of(run.checkpoints.at(step), str(run.model), listener)):
        return
    if (checksum := copy.sha256(WEIGHTS)) in (state.sha256.get(WEIGHTS), state.model_sha256):
        return
    if other := state_with_weights(run, checksum):  # Its owner may have exported the best checkpoint there.
        listener(Notice(f"{run.model} holds the weights of step {other.step:,}, not of step {step:,}.", warning=True))
        return
    raise InputError(
        f"{run.model} is damaged: {WEIGHTS} does not match its checksum.",
        f"Name {run.checkpoints.at(step)}, which has the same model. "
        "If you replaced the weights on purpose, move the folder out of the run.",
    )


def state_with_weights(run: RunFolder, checksum: str) -> RunState | None:
    """Return the state of the run's newest checkpoint whose weights have this checksum."""
    states = (_state_of(run.checkpoints.at(step), "", ignore) for step in reversed(run.checkpoints.steps()))
    return next(
        (state for state in states if state and checksum in (state.sha256.get(WEIGHTS), state.model_sha256)), None
    )


def _state_of(checkpoint: Folder, shown: str, listener: Listener) -> RunState | None:
    try:
        return read_state(checkpoint)
    except ValueError:
        listener(Notice(f"{shown} is not checked for damage, as its {STATE} cannot be read.", warning=True))
        return None
