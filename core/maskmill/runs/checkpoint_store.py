"""The checkpoints of a run. Each is a folder that counts only once its state.json, written last, is there."""

import contextlib
import hashlib
import re
from collections.abc import Iterable

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.runs.state import CHECKPOINT_FORMAT_VERSION, RunState
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder
from maskmill.storage.text_files import parse_json

CHECKPOINTS, STATE, OPTIMIZER = "checkpoints", "state.json", "optimizer.safetensors"
CONFIG, WEIGHTS = "config.json", "model.safetensors"


def _name_of(step: int) -> str:
    return f"step-{step:08}"


class CheckpointStore:
    def __init__(self, run: Folder) -> None:
        self.folder = run / CHECKPOINTS

    def at(self, step: int) -> Folder:
        return self.folder / _name_of(step)

    def steps(self) -> list[int]:
        """Return the steps of the checkpoints that were written to the end, oldest first."""
        return [step for step in self._begun() if self.at(step).exists(STATE)]

    def _begun(self) -> list[int]:
        return sorted(int(name[5:]) for name in self.folder.names() if re.fullmatch(r"step-\d{8,}", name))

    def save(self, state: RunState, files: Iterable[tuple[str, bytes]]) -> None:
        """Write a checkpoint, and record its files' checksums in `state`. A save that fails removes what it wrote."""
        self._remove(state.step)
        try:
            state.sha256, state.model_sha256 = {}, None
            for name, content in files:
                self.at(state.step).put(name, content, durable=True)
                state.sha256[name] = hashlib.sha256(content).hexdigest()
            self.update(state)
        except BaseException:
            with contextlib.suppress(OSError):
                self._remove(state.step)
            raise

    def update(self, state: RunState) -> None:
        self.at(state.step).put(STATE, state.model_dump_json(indent=1).encode(), durable=True)

    def newest_whole(self, listener: Listener) -> RunState | None:
        """Return the state of the newest undamaged checkpoint, or None if the run has saved none."""
        faults = []
        for step in reversed(self.steps()):
            try:
                return verified_state(self.at(step), step)
            except ValueError as error:
                faults.append(f"{self.at(step)} is damaged: {error}.")
                listener(Notice(faults[-1], warning=True))
        if faults:
            raise InputError(
                f"{faults[0]} No checkpoint is whole.",
                Phrase("Restore one, or start again with {overwrite}.", overwrite=True),
            )
        return None

    def prune(self, state: RunState, keep: int) -> None:
        """Remove all checkpoints but the last `keep` up to `state`, the best, and those that it keeps for good."""
        kept = [step for step in self.steps() if step <= state.step][-keep:] + state.kept
        for step in self._begun():
            if step not in kept and not (state.best and state.best.step == step):
                self._remove(step)

    def clear(self) -> None:
        for step in self._begun():
            self._remove(step)

    def _remove(self, step: int) -> None:
        self.at(step).remove(STATE)  # First, so that a half-removed checkpoint does not count.
        self.folder.remove(_name_of(step))


def read_state(folder: Folder) -> RunState:
    """Read a checkpoint's state. Raise ValueError, with a clause that names the damage, if it cannot be read."""
    try:
        values = parse_json(folder.read(STATE))
        if (version := values["format_version"]) > CHECKPOINT_FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {version}; this maskmill reads up to {CHECKPOINT_FORMAT_VERSION}.", "Upgrade it."
            )
        # What format 1 lacks has defaults, so it needs no other migration.
        return RunState.model_validate({**values, "format_version": CHECKPOINT_FORMAT_VERSION})
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{STATE} cannot be read") from None


def verified_state(folder: Folder, step: int | None = None) -> RunState:
    """Read a checkpoint's state as `read_state` does, and check its other files against their checksums."""
    state = read_state(folder)
    if step not in (None, state.step):
        raise ValueError(f"its {STATE} is that of step {state.step}")
    for name, expected in state.sha256.items():
        if not folder.exists(name):
            raise ValueError(f"{name} is missing")
        if folder.sha256(name) != expected:
            raise ValueError(f"{name} does not match its checksum")
    return state


def checkpoint_to_branch(name: str) -> Folder:
    """Return the checkpoint that `name` is, or the newest of the run that it is."""
    folder = folder_at(name)
    if steps := CheckpointStore(folder).steps():
        return CheckpointStore(folder).at(steps[-1])
    if not (folder.exists(STATE) and folder.exists(OPTIMIZER)):
        raise InputError(
            f"{name} is not a run or one of its checkpoints, which have the optimizer's state.",
            Phrase("To start from weights alone, use {init_checkpoint}."),
        )
    return folder
