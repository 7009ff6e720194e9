"""The table of job kinds. A job of a kind runs the command of the same name.

The REST schema, the dashboard's form and `maskmill jobs submit KIND` are all made from this table.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from maskmill.specs import Spec
from maskmill.specs.cleaning import CleanSettings
from maskmill.specs.data import PrepareSettings, VocabSettings
from maskmill.specs.judging import CompareSettings, FillSpec, ProbeSettings
from maskmill.specs.recipes import RECIPES, Defaults
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill.specs.whole_run import WholeRunSettings
from maskmill_api.settings import Need

# What an input is to its job, which decides how its files are found. A branch is a checkpoint with its optimizer.
InputRole = Literal["corpus", "tokenizer", "dataset", "config", "branch", "checkpoint"]
# How output returns to the service: all at the end, each shard once it is built, or each checkpoint once it is whole.
Delivery = Literal["files", "shards", "checkpoints"]


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """All that the service, a worker and the front ends know about one kind of job."""

    spec: type[Spec]  # The command's settings, without `out` and `overwrite`.
    inputs: Mapping[str, InputRole]  # Every field that holds a path. The service checks no other against its roots.
    needs: Need  # What a worker must offer.
    delivery: Delivery | None  # None if the job writes no files, and its result is all that it makes.
    makes: tuple[InputRole, ...] = ()  # The roles in which another job may read its output.
    model_folder: str | None = None  # Where its output has a model that `transformers` loads; "." for the top.
    dataset_folder: str | None = None  # Likewise, a dataset.
    takes_out: Callable[[Mapping[str, Any]], bool] = lambda spec: True  # With a delivery: whether this job writes.
    can_follow: Callable[[Any], bool] = lambda spec: False  # Whether it may start on its dataset's first shards.
    main_fields: tuple[str, ...]  # The dashboard's form shows these first.
    example: Mapping[str, Any]  # A spec for /openapi.json.

    @property
    def trains(self) -> bool:
        """Whether it has metrics, and checkpoints to go on from."""
        return self.delivery == "checkpoints"

    @property
    def recipes(self) -> dict[str, Defaults]:
        """The defaults that each choice of its `recipe` puts in place of the spec's own."""
        return {name: each.defaults for name, each in RECIPES.items()} if "recipe" in self.spec.model_fields else {}

    def inputs_of(self, spec: Mapping[str, Any]) -> Iterator[tuple[str, InputRole, list[str]]]:
        """Yield each input field that a spec sets, with its role and its one or more values."""
        for field, role in self.inputs.items():
            if value := spec.get(field):
                yield field, role, value if isinstance(value, list) else [value]


_OF_PREPARING: dict[str, InputRole] = {
    "inputs": "corpus",
    "eval_input": "corpus",
    "clusters": "corpus",
    "tokenizer": "tokenizer",
}
_OF_TRAINING: dict[str, InputRole] = {
    "eval_datasets": "dataset",
    "model": "config",
    "branch_from": "branch",
    "init_checkpoint": "checkpoint",
    "probe": "corpus",
}
KINDS = {
    "run": JobKind(
        spec=WholeRunSettings,
        inputs={**_OF_PREPARING, "decontaminate": "corpus", **_OF_TRAINING},
        needs="run",
        delivery="checkpoints",
        makes=("tokenizer", "dataset", "config", "branch", "checkpoint"),
        model_folder="model",
        dataset_folder="dataset",
        main_fields=("inputs", "init_checkpoint", "budget", "clean"),
        example={"inputs": ["upload:3f9a1c07b2e4"], "budget": "10m"},
    ),
    "clean": JobKind(
        spec=CleanSettings,
        inputs={"inputs": "corpus", "decontaminate": "corpus"},
        needs="prepare",
        delivery="shards",
        makes=("corpus",),
        main_fields=("inputs", "filters", "language", "decontaminate", "mask_pii"),
        example={"inputs": ["crawl/*.warc.gz"], "filters": "web", "language": ["en"]},
    ),
    "vocab": JobKind(
        spec=VocabSettings,
        inputs={"inputs": "corpus", "extend": "tokenizer"},
        needs="prepare",
        delivery="files",
        makes=("tokenizer",),
        main_fields=("inputs", "size", "algorithm", "lowercase"),
        example={"inputs": ["upload:3f9a1c07b2e4"], "size": 30_000},
    ),
    "prepare": JobKind(
        spec=PrepareSettings,
        inputs=_OF_PREPARING,
        needs="prepare",
        delivery="shards",
        makes=("tokenizer", "dataset"),
        dataset_folder=".",
        main_fields=("inputs", "tokenizer", "recipe", "max_seq_length"),
        example={"inputs": ["notes/*.jsonl.gz"], "tokenizer": "job:81d04be7c5aa", "max_seq_length": 128},
    ),
    "train": JobKind(
        spec=TrainSettings,
        inputs={"dataset": "dataset", **_OF_TRAINING},
        needs="train",
        delivery="checkpoints",
        makes=("tokenizer", "config", "branch", "checkpoint"),
        model_folder="model",
        can_follow=lambda spec: spec.can_stream,
        main_fields=("dataset", "model", "init_checkpoint", "budget", "steps", "batch_size"),
        example={"dataset": "job:c27e90f1d356", "model": "mini", "steps": 5000},
    ),
    "eval": JobKind(
        spec=EvalSpec,
        inputs={"dataset": "dataset", "model": "config", "checkpoint": "checkpoint"},
        needs="train",
        delivery=None,
        main_fields=("dataset", "checkpoint", "split"),
        example={"dataset": "job:c27e90f1d356", "checkpoint": "job:5b8a6d42e019"},
    ),
    "compare": JobKind(
        spec=CompareSettings,
        inputs={"checkpoints": "checkpoint", "text": "corpus"},
        needs="train",
        delivery=None,
        main_fields=("checkpoints", "text"),
        example={"checkpoints": ["job:5b8a6d42e019", "job:e41c7a90b3f8"], "text": ["upload:3f9a1c07b2e4"]},
    ),
    "probe": JobKind(
        spec=ProbeSettings,
        inputs={"checkpoints": "checkpoint", "task": "corpus", "test": "corpus"},
        needs="train",
        delivery="files",
        takes_out=lambda spec: bool(spec.get("finetune")),
        main_fields=("checkpoints", "task", "text_field", "label_field", "finetune"),
        example={"checkpoints": ["job:5b8a6d42e019"], "task": "upload:7d02c5e8a16b"},
    ),
    "fill": JobKind(
        spec=FillSpec,
        inputs={"checkpoint": "checkpoint"},
        needs="fill",
        delivery=None,
        main_fields=("checkpoint", "sentence"),
        example={"checkpoint": "job:5b8a6d42e019", "sentence": "The patient was given [MASK] for the pain."},
    ),
}

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KINDS]


def kinds_that_make(role: InputRole) -> list[str]:
    return [name for name, kind in KINDS.items() if role in kind.makes]


def shaped_like(given: str | list[str], values: list[str]) -> str | list[str]:
    """Return new values for an input field: as a list if the spec gave a list, and else the one value."""
    return values if isinstance(given, list) else values[0]
