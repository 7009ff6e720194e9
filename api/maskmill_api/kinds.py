"""The table of job kinds. A job of a kind runs the command of the same name.

The REST schema, the dashboard's form and `maskmill jobs submit KIND` are all made from this table.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from maskmill.specs import Spec
from maskmill.specs.cleaning import CleanSettings
from maskmill.specs.data import PrepareSettings, VocabSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill_api.settings import Ability

# What an input is to its job, which decides how its files are found. A branch is a checkpoint with its optimizer.
InputRole = Literal["corpus", "tokenizer", "dataset", "config", "branch", "checkpoint"]
# How output returns to the service: all at the end, each shard once it is built, or each checkpoint once it is whole.
Delivery = Literal["files", "shards", "checkpoints"]


@dataclass(frozen=True, kw_only=True)
class JobKind:
    """All that the service, a worker and the front ends know about one kind of job."""

    spec: type[Spec]  # The command's settings, without `out` and `overwrite`.
    inputs: Mapping[str, InputRole]  # Every field that holds a path. The service checks no other against its roots.
    needs: Ability  # What a worker must offer.
    delivery: Delivery | None  # None if the job writes no files, and its result is all that it makes.
    makes: tuple[InputRole, ...] = ()  # The roles in which another job may read its output.
    model_folder: str | None = None  # Where its output has a model that `transformers` loads; "." for the top.
    can_follow: Callable[[Any], bool] = lambda spec: False  # Whether it may start on its dataset's first shards.
    main_fields: tuple[str, ...]  # The dashboard's form shows these first.
    example: Mapping[str, Any]  # A spec for /openapi.json.

    def inputs_of(self, spec: Mapping[str, Any]) -> Iterator[tuple[str, InputRole, list[str]]]:
        """Yield each input field that a spec sets, with its role and its one or more values."""
        for field, role in self.inputs.items():
            if value := spec.get(field):
                yield field, role, value if isinstance(value, list) else [value]


KINDS = {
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
        inputs={"inputs": "corpus", "eval_input": "corpus", "clusters": "corpus", "tokenizer": "tokenizer"},
        needs="prepare",
        delivery="shards",
        makes=("tokenizer", "dataset"),
        main_fields=("inputs", "tokenizer", "recipe", "max_seq_length"),
        example={"inputs": ["notes/*.jsonl.gz"], "tokenizer": "job:81d04be7c5aa", "max_seq_length": 128},
    ),
    "train": JobKind(
        spec=TrainSettings,
        inputs={
            "dataset": "dataset",
            "eval_datasets": "dataset",
            "model": "config",
            "branch_from": "branch",
            "init_checkpoint": "checkpoint",
            "probe": "corpus",
        },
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
