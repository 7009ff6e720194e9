"""`run`: vocabulary, dataset and training in one folder. Training starts with the first shards."""

import contextlib
import functools
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from maskmill.errors import InputError
from maskmill.events import Event, Listener, Notice, ignore
from maskmill.runs.budget import DATA_PLAN, Clock
from maskmill.runs.run_folder import DATASET_FOLDER, RunFolder
from maskmill.specs.training import TrainSpec
from maskmill.specs.whole_run import RunSpec
from maskmill_cli.end_to_end.background import preparing
from maskmill_cli.end_to_end.run_data import prepare_data
from maskmill_cli.models.commands import is_one_of_several

if TYPE_CHECKING:
    from maskmill.data.manifest import Manifest
    from maskmill_trainer import TrainResult

_SECONDS_TO_FILL_MASKS = 0.3


@dataclass(frozen=True, repr=False)
class RunResult:
    """What `run` made: the dataset's manifest, the result of training, and a few masks that the model filled.

    Each of `filled_masks` has the `text` around a hidden word, the `answer`, and the model's three best `guesses`.
    """

    dataset: "Manifest"
    training: "TrainResult"
    filled_masks: list[dict[str, Any]]

    def __repr__(self) -> str:
        lines = [
            f"  {item['text']}\n    guessed {', '.join(item['guesses'])}; it was {item['answer']}"
            for item in self.filled_masks
        ]
        return "\n".join(["Filled masks:", *lines, "", str(self.training)]) if lines else str(self.training)


def run(spec: RunSpec, listener: Listener) -> RunResult:
    """Go from text to a trained model in the folder `spec.out`: a vocabulary, a dataset, then training.

    The same call resumes a run that was cut off.
    """
    return run_by(Clock(time.monotonic()), spec, listener)


def run_by(clock: Clock, spec: RunSpec, listener: Listener) -> RunResult:
    """Do as `run` does, for a command that has more to do within the budget."""
    from maskmill.data.dataset import Dataset
    from maskmill.tasks.reading import task_of_run
    from maskmill_cli.end_to_end.checks import settled
    from maskmill_cli.end_to_end.data_budget import with_data_choices
    from maskmill_cli.end_to_end.filled_masks import fill_masks

    folder, choices = RunFolder(spec.out), None
    if is_one_of_several():
        raise InputError("`run` prepares data, which one process does.", "Use `prepare`, and `train` under torchrun.")
    folder.require_usable(spec.overwrite)
    listener = _each_notice_once(listener)
    task_of_run(spec, listener)  # Its faults are not to wait for the vocabulary and the first shards.
    # The rate of masks is the dataset's. A budget is told of it, so that it chooses no other.
    mask_prob = spec.mask_prob if spec.budget and "mask_prob" in spec.model_fields_set else None
    if spec.budget:
        spec, choices = with_data_choices(spec, listener)
    spec = settled(spec, listener)
    dataset = str(folder.folder / DATASET_FOLDER)
    training = {
        **spec.given(TrainSpec),
        "dataset": dataset,
        "mask_prob": mask_prob if spec.masking == "dynamic" else None,
    }
    folder.require_kept(spec.first_weights, spec.overwrite)
    with contextlib.ExitStack() as stack:
        with folder.claim(ignore):  # Or we might replace the data of a run that is being trained.
            if choices:
                choices.store(folder.folder, DATA_PLAN)
            preparation = stack.enter_context(preparing(functools.partial(prepare_data, spec), listener))
        from maskmill_trainer.training import train_by  # PyTorch loads while the shards are built.

        if spec.max_time:
            training["max_time"] = max(1e-3, spec.max_time - (time.monotonic() - clock.started))
        clock = clock._replace(closing=clock.closing + _SECONDS_TO_FILL_MASKS)
        trained = train_by(clock, TrainSpec.parse({**training, "follow": True}), listener)
    filled = fill_masks(Dataset(dataset), spec.out, count=5) if trained.model else []
    return RunResult(preparation.result(), trained, filled)


def _each_notice_once(listener: Listener) -> Listener:
    """Drop repeated notices: the vocabulary, the dataset and the training all look at the same files."""
    said: set[Notice] = set()

    def listen(event: Event) -> None:
        if isinstance(event, Notice):
            if event in said:
                return
            said.add(event)
        listener(event)

    return listen
