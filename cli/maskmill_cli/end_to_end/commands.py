"""The commands `run` and `demo`."""

import dataclasses
import sysconfig
from pathlib import Path

from pydantic import Field

from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice
from maskmill.runs.run_folder import DATASET_FOLDER
from maskmill.specs import Location, OutputSettings
from maskmill.specs.training import RunSpec
from maskmill.storage import folder_at
from maskmill.storage.local_folder import LocalFolder
from maskmill_cli.data.reports import dataset_report
from maskmill_cli.end_to_end import run as whole_run
from maskmill_cli.end_to_end.demo_corpus import documents_in
from maskmill_cli.models.commands import eval_command, with_target
from maskmill_cli.reports import Report

_DEMO_CORPUS = "python-docstrings.txt"
# Short examples and no dropout: that is how a tiny model learns most in a minute.
_DEMO_SETTINGS = {
    "vocab_size": 2000,
    "lowercase": True,
    "max_seq_length": 32,
    "mask_prob": 0.2,
    "eval_fraction": 0.05,
    "batch_size": 48,
    "learning_rate": 2e-3,
    "dropout": 0.0,
}


class DemoSpec(OutputSettings):
    """The settings of `demo`."""

    out: Location = Field("maskmill-demo", description="Folder to write to. An earlier demo there is replaced.")
    steps: int = Field(1500, ge=1, description="Optimizer steps; the default takes a minute or two on two cores.")


def run(spec: RunSpec, listener: Listener) -> Report:
    result, dataset = whole_run.run(spec, listener), str(folder_at(spec.out) / DATASET_FOLDER)
    data = {
        "dataset": dataset_report(dataset, result.dataset).data,
        "training": dataclasses.asdict(result.training),
        "filled_masks": result.filled_masks,
    }
    return Report(
        data, with_target(str(result), spec, result.training), eval_command(dataset, spec.out, result.training)
    )


def demo(spec: DemoSpec, listener: Listener) -> Report:
    """Run the whole path, offline, on the documentation strings of the running Python."""
    folder = LocalFolder.at(spec.out)
    folder.require_empty(spec.overwrite or folder.exists(_DEMO_CORPUS))
    listener(Notice("Collecting English from Python's documentation strings."))
    documents = list(documents_in(Path(sysconfig.get_path("stdlib"))))
    if len(documents) < 100:
        raise MaskmillError("This Python has no library sources to read.", "Try `maskmill run` on text of your own.")
    folder.put(_DEMO_CORPUS, "\n\n".join(documents).encode())
    settings = {"inputs": [str(folder.path / _DEMO_CORPUS)], "out": spec.out, "overwrite": True, "steps": spec.steps}
    return run(RunSpec.parse({**_DEMO_SETTINGS, **settings, "eval_every": max(1, spec.steps // 5)}), listener)
