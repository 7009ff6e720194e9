"""The commands `run` and `demo`."""

import dataclasses
import sysconfig
from pathlib import Path

from pydantic import Field

from maskmill.errors import MaskmillError
from maskmill.events import Listener, Notice
from maskmill.runs.budget import Clock
from maskmill.runs.run_folder import DATASET_FOLDER
from maskmill.specs import Location, OutputSettings
from maskmill.specs.quantities import Seconds
from maskmill.specs.whole_run import RunSpec
from maskmill.storage import folder_at
from maskmill.storage.local_folder import LocalFolder
from maskmill_cli.data.reports import dataset_report
from maskmill_cli.end_to_end import run as whole_run
from maskmill_cli.end_to_end.demo_corpus import documents_in
from maskmill_cli.models.commands import command_clock, eval_command, with_target
from maskmill_cli.reports import Report

_DEMO_CORPUS = "python-docstrings.txt"
# About what a budget would choose.
_WITHOUT_A_BUDGET = {
    "vocab_size": 4000,
    "recipe": "roberta",
    "max_seq_length": 128,
    "mask_prob": 0.25,
    "eval_fraction": 0.05,
    "model": "modernbert-micro",
    "initialisation": "counts",
    "optimizer": "muon",
    "schedule": "wsd",
    "batch_size": 16,
}
_DEMO_SECONDS, _SHARE_FOR_TRAINING = 90, 0.75


class DemoSpec(OutputSettings):
    """The settings of `demo`."""

    out: Location = Field("maskmill-demo", description="Folder to write to. An earlier demo there is replaced.")
    budget: Seconds = Field(_DEMO_SECONDS, gt=0, description="The time that it takes. The first use takes longer.")
    steps: int | None = Field(None, ge=1, description="Optimizer steps, in place of --budget.")


def run(spec: RunSpec, listener: Listener) -> Report:
    return _reported(command_clock(), spec, listener)


def _reported(clock: Clock, spec: RunSpec, listener: Listener) -> Report:
    result, dataset = whole_run.run_by(clock, spec, listener), str(folder_at(spec.out) / DATASET_FOLDER)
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
    clock, folder = command_clock(), LocalFolder.at(spec.out)
    folder.require_empty(spec.overwrite or folder.exists(_DEMO_CORPUS))
    listener(Notice("Collecting English from Python's documentation strings."))
    documents = list(documents_in(Path(sysconfig.get_path("stdlib"))))
    if len(documents) < 100:
        raise MaskmillError("This Python has no library sources to read.", "Try `maskmill run` on text of your own.")
    folder.put(_DEMO_CORPUS, "\n\n".join(documents).encode())
    settings = {"inputs": [str(folder.path / _DEMO_CORPUS)], "out": spec.out, "overwrite": True, "lowercase": True}
    length = {**_WITHOUT_A_BUDGET, "steps": spec.steps} if spec.steps else {"budget": spec.budget}
    # The first command after installing compiles its kernels, and the model is not to pay for that.
    return _reported(
        clock._replace(fewest=_SHARE_FOR_TRAINING * spec.budget), RunSpec.parse({**settings, **length}), listener
    )
