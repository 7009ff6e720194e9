"""Refusing at submission what a spec, a manifest or a tokenizer file shows to be wrong.

The service never calls the hub, and cannot see what an unfinished job will make. The job's first phase checks those.
"""

from collections.abc import Collection
from dataclasses import dataclass

from maskmill import fit
from maskmill.architecture import Architecture
from maskmill.checkpoint import Checkpoint
from maskmill.errors import InputError
from maskmill.events import ignore
from maskmill.specs.data import PrepareSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_files import load_tokenizer
from maskmill_api.errors import ApiError
from maskmill_api.schemas import JobSettings
from maskmill_api.service.references import Reference, References


@dataclass(frozen=True)
class _Data:
    """What is known of a dataset, which may not be made yet."""

    length: int
    pairs: bool
    splits: Collection[str]
    tokenizer: Tokenizer | None
    rows: int | None = None


def admit(spec: JobSettings, references: References) -> None:
    references.files()  # First: nothing is opened until it is known to lie inside the roots.
    if isinstance(spec, PrepareSettings):
        with references.blaming("tokenizer"):
            if tokenizer := _tokenizer(spec, references):
                fit.require_fitting_tokenizer(spec, tokenizer)
    elif isinstance(spec, TrainSettings):
        _admit_training(spec, references)
    elif isinstance(spec, EvalSpec):
        data = _data(references)
        with references.blaming("split"):
            if spec.split not in data.splits:
                raise InputError(f"{spec.dataset} has no {spec.split} split. Score its train split.")
        _require_fitting_checkpoint(references, "checkpoint", data)


def _admit_training(spec: TrainSettings, references: References) -> None:
    data = _data(references)
    with references.blaming("processes"):
        fit.require_examples_for(spec.processes or 1, spec.batch_size)
    with references.blaming("target_accuracy"):
        fit.require_held_out(spec, spec.dataset, data.splits)
    with references.blaming("epochs"):
        if data.rows:
            spec.steps_over(data.rows)
    if spec.init_checkpoint:
        _require_fitting_checkpoint(references, "init_checkpoint", data, spec.grow_vocab, spec.grow_positions)
    elif (model := references.of("model")) and _is_here(model):
        with references.blaming("model"):
            size, pad_id = (data.tokenizer.vocab_size, data.tokenizer.special_ids.pad) if data.tokenizer else (1, 0)
            Architecture.named(model.location, size, data.length, data.pairs, pad_id)


def _is_here(reference: Reference) -> bool:
    return not (reference.is_pending or reference.is_hub)


def _tokenizer(spec: PrepareSettings, references: References) -> Tokenizer | None:
    reference = references.of("tokenizer")
    if reference and _is_here(reference):
        return load_tokenizer(reference.location, spec.lowercase, spec.strip_accents)
    return None


def _data(references: References) -> _Data:
    from maskmill.dataset import Dataset

    reference = references.of("dataset")
    assert reference
    with references.blaming("dataset"):
        if reference.maker and reference.is_pending:
            return _expected_data(PrepareSettings.parse(reference.maker.spec), references)
        dataset = Dataset(reference.location)
        dataset.require_shards()
        train, splits = dataset.split("train"), dataset.manifest.splits
        length = max(split.max_seq_length for split in splits.values())
        return _Data(length, train.has_pairs, splits, dataset.tokenizer, train.rows)


def _expected_data(spec: PrepareSettings, references: References) -> _Data:
    try:
        of_maker = references.for_another({"tokenizer": spec.tokenizer})
        of_maker.files()
        tokenizer = _tokenizer(spec, of_maker)
    except (ApiError, InputError):  # That job will say so.
        tokenizer = None
    if tokenizer and tokenizer.kmer_size:
        spec = PrepareSettings.parse({**spec.given(PrepareSettings), "recipe": "dnabert"})
    splits = ("train",) if spec.eval_fraction == 0 and not spec.eval_input else ("train", "eval")
    # Until the tokenizer is known, so is not whether it makes the recipe DNA's.
    pairs = spec.has_pairs and (tokenizer is not None or "recipe" in spec.model_fields_set)
    return _Data(spec.max_seq_length, pairs, splits, tokenizer)


def _require_fitting_checkpoint(
    references: References, field: str, data: _Data, grow_vocab: bool = False, grow_positions: bool = False
) -> None:
    reference = references.of(field)
    if not (reference and _is_here(reference)):
        return
    with references.blaming(field):
        checkpoint = Checkpoint(reference.location)
        _ = checkpoint.weights
        if data.tokenizer:
            checkpoint.fitted(data.tokenizer, data.length, data.pairs, ignore, grow_vocab, grow_positions)
        else:
            config = checkpoint.architecture.with_room_for(length=data.length * grow_positions)
            config.require_fit(1, data.length, data.pairs, trained=True)
