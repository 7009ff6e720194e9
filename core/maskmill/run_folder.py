"""The folder of a training run: its resolved spec, its metrics and its model."""

import json
from collections.abc import Mapping
from typing import Any

from maskmill.specs.training import TrainSpec
from maskmill.storage import Folder

RUN_FORMAT_VERSION = 1
RUN_FILE, METRICS, MODEL_FOLDER = "run.json", "metrics.jsonl", "model"
DATASET_FOLDER = "dataset"  # Where `maskmill run` prepares its data.


class RunFolder:
    def __init__(self, location: str) -> None:
        self.folder = Folder.at(location)

    def require_free(self, overwrite: bool) -> None:
        """An attempt that never got as far as a model is no obstacle to the next."""
        ours = {DATASET_FOLDER, RUN_FILE, METRICS} if self.folder.exists(RUN_FILE) else {DATASET_FOLDER}
        self.folder.require_empty(overwrite or set(self.folder.names()) <= ours)

    def start(self, spec: TrainSpec, fingerprint: str, sampler: Mapping[str, int]) -> None:
        record = {
            "format_version": RUN_FORMAT_VERSION,
            "spec": spec.model_dump(mode="json", exclude={"overwrite"}),
            "dataset_fingerprint": fingerprint,
            "sampler": sampler,
        }
        self.folder.put(RUN_FILE, json.dumps(record, indent=1).encode())
        self.folder.put(METRICS)

    def log(self, values: Mapping[str, Any]) -> None:
        with (self.folder.path / METRICS).open("a") as file:
            file.write(json.dumps(values) + "\n")
