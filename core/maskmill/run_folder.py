"""The folder of a training run: its resolved spec, its metrics, its checkpoints and its model."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from maskmill.checkpoint_store import CHECKPOINTS, CheckpointStore, RunState
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.local_folder import LocalFolder
from maskmill.storage import Folder, Log, is_url, local_path

RUN_FORMAT_VERSION = 1
RUN_FILE, METRICS, MODEL_FOLDER, TENSORBOARD_FOLDER = "run.json", "metrics.jsonl", "model", "tensorboard"
DATASET_FOLDER = "dataset"  # Where `maskmill run` prepares its data.
VOCAB_SETTINGS = "vocab-settings.json"  # Those with which it made a new vocabulary.
EVENTS_PREFIX, EVENTS_SUFFIX = "events.out.tfevents.", ".maskmill"
_LOCK = ".maskmill-lock"
_MODEL_FILES = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
    "README.md",
)


class RunFolder:
    def __init__(self, location: str) -> None:
        self.folder = Folder.at(location)
        self.checkpoints = CheckpointStore(self.folder)
        self.model, self.tensorboard = self.folder / MODEL_FOLDER, self.folder / TENSORBOARD_FOLDER

    @contextlib.contextmanager
    def claim(self, listener: Listener) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.folder.claim())
            if isinstance(self.folder, LocalFolder) and not stack.enter_context(self.folder.lock(_LOCK)):
                message = f"The file system of {self.folder} has no locks. Take care to start one command at a time."
                listener(Notice(message, warning=True))
            self.folder.remove_partials()
            yield

    def require_usable(self, overwrite: bool) -> None:
        """Accept a run that can be resumed, or an attempt that saved nothing."""
        ours = {DATASET_FOLDER, VOCAB_SETTINGS, _LOCK}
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
                f"--overwrite would remove {init_checkpoint}, which the run starts from. Choose another --out."
            )

    def clear(self) -> None:
        """Remove an earlier run, touching only files with names of our own."""
        self.checkpoints.clear()
        for name in self.tensorboard.names():
            if name.startswith(EVENTS_PREFIX) and name.endswith(EVENTS_SUFFIX):
                self.tensorboard.remove(name)
        for name in _MODEL_FILES:
            self.model.remove(name)
        self.folder.remove(METRICS)
        if not self.model.names():
            self.folder.remove(MODEL_FOLDER)

    def start(self, state: RunState) -> Log:
        """Record the settings. Returns the log of metrics, without those of steps that will be taken again."""
        record = {
            "format_version": RUN_FORMAT_VERSION,
            "spec": state.settings,
            "dataset_fingerprints": [data.fingerprint for data in state.data],
        }
        self.folder.put(RUN_FILE, json.dumps(record, indent=1).encode())
        last = {"train": state.step, "eval": state.latest.step if state.latest else -1}
        kept = [line for line in self._metrics() if line["step"] <= last[line["split"].partition("/")[0]]]
        return self.folder.log(METRICS, "".join(json.dumps(line) + "\n" for line in kept).encode())

    def _metrics(self) -> Iterator[dict[str, Any]]:
        for line in self.folder.read(METRICS).splitlines() if self.folder.exists(METRICS) else ():
            match _parsed(line):
                case {"step": int(), "split": str(split)} as values if split.partition("/")[0] in ("train", "eval"):
                    yield values


def _resolved(location: str) -> Path:
    return Path(str(Folder.at(location))) if is_url(location) else local_path(location).resolve()


def _parsed(line: bytes) -> Any:
    """None for a line that a kill or a full disk cut short."""
    with contextlib.suppress(ValueError):
        return json.loads(line)
    return None
