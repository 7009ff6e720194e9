"""The folder of a training run: its resolved spec, its metrics, its checkpoints and its model."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.runs.budget import DATA_PLAN, TRAINING_PLAN
from maskmill.runs.checkpoint_store import CHECKPOINTS, CONFIG, WEIGHTS, CheckpointStore, read_state
from maskmill.runs.state import RunState
from maskmill.storage import folder_at
from maskmill.storage.folder import Folder, Log, is_url, local_path
from maskmill.storage.local_folder import LocalFolder
from maskmill.storage.text_files import parse_json

RUN_FORMAT_VERSION = 1
_LOGGED_SPLITS = ("train", "eval", "probe")
RUN_FILE, METRICS, MODEL_FOLDER, TENSORBOARD_FOLDER = "run.json", "metrics.jsonl", "model", "tensorboard"
DATASET_FOLDER = "dataset"  # Where `maskmill run` prepares its data.
CLEAN_FOLDER, CLEAN_HELD_OUT_FOLDER = "clean", "clean-eval"  # Where it first cleans its text, if asked to.
VOCAB_SETTINGS = "vocab-settings.json"  # The settings with which `maskmill run` made a new vocabulary.
EVENTS_PREFIX, EVENTS_SUFFIX = "events.out.tfevents.", ".maskmill"
_LOCK = ".maskmill-lock"
MODEL_CARD = "README.md"
_MODEL_FILES = (CONFIG, WEIGHTS, "tokenizer.json", "tokenizer_config.json", "vocab.txt", MODEL_CARD)
_STEP_IN_CARD = re.compile(rb"trained with maskmill \S+ for (\d[\d,]{0,24}) steps")


class RunFolder:
    def __init__(self, location: str) -> None:
        self.folder = folder_at(location)
        self.checkpoints = CheckpointStore(self.folder)
        self.model, self.tensorboard = self.folder / MODEL_FOLDER, self.folder / TENSORBOARD_FOLDER

    @contextlib.contextmanager
    def claim(self, listener: Listener) -> Iterator[None]:
        """Keep other commands out of the folder for the length of the block."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.folder.claim())
            if isinstance(self.folder, LocalFolder) and not stack.enter_context(self.folder.lock(_LOCK)):
                message = f"The file system of {self.folder} has no locks. Take care to start one command at a time."
                listener(Notice(message, warning=True))
            self.folder.remove_partials()
            yield

    def require_usable(self, overwrite: bool) -> None:
        """Refuse a folder with other files, unless it holds a run to resume or only what a failed start left."""
        ours = {CLEAN_FOLDER, CLEAN_HELD_OUT_FOLDER, DATASET_FOLDER, VOCAB_SETTINGS, _LOCK}
        ours |= {DATA_PLAN, TRAINING_PLAN}
        if self.folder.exists(RUN_FILE):
            ours |= {RUN_FILE, METRICS, CHECKPOINTS, TENSORBOARD_FOLDER}
        self.folder.require_empty(overwrite or bool(self.checkpoints.steps()), besides=ours)

    def require_kept(self, init_checkpoint: str | None, overwrite: bool) -> None:
        """Refuse to overwrite the weights that the new run starts from."""
        if not (overwrite and init_checkpoint and (is_url(init_checkpoint) or local_path(init_checkpoint).exists())):
            return
        source, own = _resolved(init_checkpoint), _resolved(str(self.folder))
        if source == own or any(source.is_relative_to(own / name) for name in (MODEL_FOLDER, CHECKPOINTS)):
            raise InputError(
                Phrase("{overwrite} would remove {}, which the run starts from.", init_checkpoint, overwrite=True),
                Phrase("Choose another {out}."),
            )

    def model_step(self) -> int:
        """Return the step at which the model was written, or 0 if all we know is that the run has gone on since."""
        if (step := step_in_card(self.model)) is not None:
            return step
        if not (steps := self.checkpoints.steps()):
            return 0
        with contextlib.suppress(ValueError):
            if not read_state(self.checkpoints.at(steps[-1])).is_finished:
                return 0
        return steps[-1]

    def stand_in_for_model(self) -> Folder | None:
        """Return the newest checkpoint if the run has no model, or one from before it was made longer."""
        steps = self.checkpoints.steps()
        if steps and not (self.model.exists(CONFIG) and self.model_step() >= steps[-1]):
            return self.checkpoints.at(steps[-1])
        return None

    def retire_model(self) -> None:
        """Remove a model that training is about to leave behind. Its tokenizer is still right, and stays."""
        for name in (CONFIG, WEIGHTS, MODEL_CARD):
            self.model.remove(name)

    def clear(self) -> None:
        """Remove an earlier run, touching only files with names of our own."""
        self.checkpoints.clear()
        for name in self.tensorboard.names():
            if name.startswith(EVENTS_PREFIX) and name.endswith(EVENTS_SUFFIX):
                self.tensorboard.remove(name)
        for name in _MODEL_FILES:
            self.model.remove(name)
        self.folder.remove(METRICS)
        self.folder.remove(TRAINING_PLAN)
        if not self.model.names():
            self.folder.remove(MODEL_FOLDER)

    def start(self, state: RunState) -> Log:
        """Record the settings, and return the log of metrics, without those of steps that will be taken again."""
        record = {
            "format_version": RUN_FORMAT_VERSION,
            "spec": state.settings.model_dump(mode="json"),
            "dataset_fingerprints": [data.fingerprint for data in state.data],
        }
        self.folder.put(RUN_FILE, json.dumps(record, indent=1).encode())
        last = {"train": state.step, "eval": state.step - 1 if state.awaits_evaluation else state.step}
        last["probe"] = state.probe.step if state.probe else -1
        kept = [line for line in self.metrics() if line["step"] <= last[line["split"].partition("/")[0]]]
        return self.folder.log(METRICS, "".join(json.dumps(line) + "\n" for line in kept).encode())

    def metrics(self) -> Iterator[dict[str, Any]]:
        if not self.folder.exists(METRICS):
            return
        for line in self.folder.read(METRICS).splitlines():
            match _parsed(line):
                case {"step": int(), "split": str(split)} as values if split.partition("/")[0] in _LOGGED_SPLITS:
                    yield values


def step_in_card(model: Folder) -> int | None:
    """Return the step that a model card of ours states, or None if there is none or its owner has rewritten it."""
    if not model.exists(MODEL_CARD):
        return None
    with model.open(MODEL_CARD) as card:
        found = _STEP_IN_CARD.search(card.read(1 << 16))
    return int(found[1].replace(b",", b"")) if found else None


def _resolved(location: str) -> Path:
    return Path(str(folder_at(location))) if is_url(location) else local_path(location).resolve()


def _parsed(line: bytes) -> Any:
    """Parse a line of the log. Return None for one that a kill or a full disk cut short."""
    with contextlib.suppress(ValueError):
        return parse_json(line)
    return None
