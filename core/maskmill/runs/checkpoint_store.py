"""The checkpoints of a run. Each is a folder that counts only once its state.json, written last, is there."""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.runs.scores import Scores
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder
from maskmill.storage.text_files import parse_json

CHECKPOINT_FORMAT_VERSION = 2
CHECKPOINTS, STATE, OPTIMIZER = "checkpoints", "state.json", "optimizer.safetensors"
CONFIG, WEIGHTS = "config.json", "model.safetensors"


class DataPosition(BaseModel):
    fingerprint: str
    weight: float
    position: int  # Examples drawn so far, over all epochs.
    start: int = 0  # The position at step 0, for a branch that reads on where its parent was.
    tokens: int = 0  # Counted where there are several datasets.


class SamplerState(BaseModel):
    version: int
    lanes: int = Field(ge=1)


class Evaluation(BaseModel):
    step: int
    scores: Scores
    by_dataset: dict[str, Scores] = {}  # Where there are several, of which `scores` is a weighted mean.


class RunState(BaseModel):
    """With the weights and the optimizer's moments, all that the next step depends on."""

    format_version: int = CHECKPOINT_FORMAT_VERSION
    step: int = Field(0, ge=0)
    settings: dict[str, Any]
    data: list[DataPosition] = Field(min_length=1)
    sampler: SamplerState
    loss_scaler: dict[str, Any] = {}
    tokens: int = 0
    seconds: float = 0.0
    skipped_steps: int = 0
    train: Scores | None = None
    first: Evaluation | None = None
    latest: Evaluation | None = None
    best: Evaluation | None = None
    kept: list[int] = []  # The steps whose checkpoints are never pruned.
    sha256: dict[str, str] = {}  # Of the checkpoint's other files.
    model_sha256: str | None = None  # Of the weights in model/, where a later release wrote them as other bytes.
    inherited_updates: int = 0  # Those that the optimizer's moments had seen when this run branched off.

    @property
    def updates(self) -> int:
        return self.inherited_updates + self.step - self.skipped_steps

    def has_reached(self, target_accuracy: float | None) -> bool:
        if not (target_accuracy and self.latest and self.latest.step == self.step):
            return False
        return (self.latest.scores.masked_lm_accuracy or 0) >= target_accuracy

    @property
    def is_finished(self) -> bool:
        return self.step >= self.settings.get("steps", 0) or self.has_reached(self.settings.get("target_accuracy"))


def _name_of(step: int) -> str:
    return f"step-{step:08}"


class CheckpointStore:
    def __init__(self, run: Folder) -> None:
        self.folder = run / CHECKPOINTS

    def at(self, step: int) -> Folder:
        return self.folder / _name_of(step)

    def steps(self) -> list[int]:
        """Of the checkpoints that were written to the end, oldest first."""
        return [step for step in self._begun() if self.at(step).exists(STATE)]

    def _begun(self) -> list[int]:
        return sorted(int(name[5:]) for name in self.folder.names() if re.fullmatch(r"step-\d{8,}", name))

    def save(self, state: RunState, files: Iterable[tuple[str, bytes]]) -> None:
        """Fills in `state.sha256`. A save that fails gives back the space that it took."""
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
        faults = []
        for step in reversed(self.steps()):
            try:
                return verified_state(self.at(step), step)
            except ValueError as error:
                faults.append(f"{self.at(step)} is damaged: {error}.")
                listener(Notice(faults[-1], warning=True))
        if faults:
            raise InputError(f"{faults[0]} No checkpoint is whole. Restore one, or start again with --overwrite.")
        return None

    def prune(self, state: RunState, keep: int) -> None:
        """Leave the last `keep` up to `state`, the best, and those that it keeps for good."""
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
    """Raises ValueError if it is damaged."""
    try:
        values = parse_json(folder.read(STATE))
        if (version := values["format_version"]) > CHECKPOINT_FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {version}; this maskmill reads up to {CHECKPOINT_FORMAT_VERSION}. Upgrade it."
            )
        # What format 1 lacks has defaults, so it needs no other migration.
        return RunState.model_validate({**values, "format_version": CHECKPOINT_FORMAT_VERSION})
    except (ValueError, KeyError, TypeError):
        raise ValueError(f"{STATE} cannot be read") from None


def verified_state(folder: Folder, step: int | None = None) -> RunState:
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
    """A checkpoint of ours, or a run's newest."""
    folder = folder_at(name)
    if steps := CheckpointStore(folder).steps():
        return CheckpointStore(folder).at(steps[-1])
    if not (folder.exists(STATE) and folder.exists(OPTIMIZER)):
        raise InputError(
            f"{name} is not a run or one of its checkpoints, which have the optimizer's state. To start from weights "
            "alone, use --init-checkpoint."
        )
    return folder
