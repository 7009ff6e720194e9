"""Refusing at submission what a spec, a manifest or a tokenizer file shows to be wrong.

The service never calls the hub, and cannot see what an unfinished job will make. The job's first phase checks those.
"""

from typing import TYPE_CHECKING

from maskmill.data import fit
from maskmill.data.fit import DataShape
from maskmill.errors import InputError
from maskmill.events import ignore
from maskmill.model_files.architecture import named_architecture
from maskmill.model_files.checkpoint import Checkpoint, refuse_named_size
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import checkpoint_to_branch
from maskmill.specs import Spec
from maskmill.specs.data import PrepareSettings
from maskmill.specs.runners import RunnerSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS
from maskmill_api.service.references import Reference, References
from maskmill_api.service.runners import admit_runner
from maskmill_api.settings import ServeSpec
from maskmill_api.store.pages import AnyRow

if TYPE_CHECKING:
    from maskmill.data.dataset import Dataset


def admit(spec: Spec, references: References, offered: ServeSpec) -> None:
    """Refuse a job whose inputs are missing or outside the roots. For the specs below, look into the files too."""
    references.files()  # This comes first: nothing is opened until it is known to lie inside the roots.
    if isinstance(spec, RunnerSettings):
        admit_runner(spec, references, offered)
    if isinstance(spec, PrepareSettings):
        with references.blaming("tokenizer"):
            _fitted(spec, references)
    elif isinstance(spec, TrainSettings):
        _admit_training(spec, references)
    elif isinstance(spec, EvalSpec):
        _admit_scoring(spec, references)


def _admit_scoring(spec: EvalSpec, references: References) -> None:
    (reference,) = references.each_of("dataset")
    data = _shape(reference, references)
    with references.blaming("split"):
        split = spec.split if reference.is_pending else fit.split_to_score(spec, _opened(reference).manifest)
        if split == "eval" and not data.has_held_out:
            raise InputError(f"{spec.dataset} has no eval split.", Phrase("Use {split}.", split="train"))
    _require_fitting_checkpoint(references, "checkpoint", data)


def _admit_training(spec: TrainSettings, references: References) -> None:
    from maskmill.runs.mix import Mix

    trained, scored = references.each_of("dataset"), references.each_of("eval_datasets")
    shapes = [_shape(reference, references) for reference in trained]
    with references.blaming("dataset"):
        data = fit.common_shape(dict(zip(spec.datasets, shapes, strict=True)), {})
    with references.blaming("eval_datasets"):
        data = fit.common_shape({spec.datasets[0]: data}, {each.text: _shape(each, references) for each in scored})
    with references.blaming("mask_prob" if spec.mask_prob else "mask_shares"):
        fit.require_dynamic(spec, shapes)
    with references.blaming("target_accuracy"):
        fit.require_held_out(spec, data)
    if spec.has_batch_size:
        with references.blaming("processes"):
            fit.require_examples_for(spec.processes or 1, spec.batch_size)
        if not any(reference.is_pending for reference in trained):
            here = {"dataset": [each.location for each in trained], "eval_datasets": [], "target_accuracy": None}
            with references.blaming("dataset"):
                mix = Mix(spec.model_copy(update=here))
            with references.blaming("epochs" if spec.epochs else "tokens" if spec.tokens else "steps"):
                mix.lengths(spec)
    if spec.first_weights:
        field = "branch_from" if spec.branch_from else "init_checkpoint"
        _require_fitting_checkpoint(references, field, data, spec)
    elif (model := references.of("model")) and _is_here(model):
        with references.blaming("model"):
            named_architecture(model.location, data.vocab_size, data.length, data.pairs, data.pad_id)


def _is_here(reference: Reference) -> bool:
    """Return whether the service can open an input now, without the network."""
    return not (reference.is_pending or reference.is_hub or reference.url)


def _fitted(spec: PrepareSettings, references: References) -> tuple[PrepareSettings, Tokenizer | None]:
    """Return the spec and the tokenizer as `prepare` will use them. The tokenizer is None unless it is here."""
    reference = references.of("tokenizer")
    if not (reference and _is_here(reference)):
        return spec, None
    tokenizer = load_tokenizer(reference.location, spec.lowercase, spec.strip_accents, for_preparing=True)
    spec = fit.with_recipe_for(spec, tokenizer)
    return spec, fit.fitting_tokenizer(spec, tokenizer)


def _opened(reference: Reference) -> "Dataset":
    from maskmill.data.dataset import Dataset

    return Dataset(reference.location)


def _shape(reference: Reference, references: References) -> DataShape:
    """Return the shape of a dataset, or the one that it will have once its job has made it."""
    with references.blaming(reference.field):
        if reference.maker and reference.is_pending:
            return _expected_shape(reference.maker, references)
        (dataset := _opened(reference)).require_shards()
        return DataShape.of(dataset.manifest, dataset.known_tokenizer)


def _expected_shape(maker: AnyRow, references: References) -> DataShape:
    spec = PrepareSettings.parse(maker.spec)
    try:
        of_maker = references.for_another(KINDS[maker.kind], {"tokenizer": spec.tokenizer})
        of_maker.files()
        spec, tokenizer = _fitted(spec, of_maker)
    except (RefusalError, InputError):  # It is for that job to fail, and to say why.
        tokenizer = None
    return DataShape.expected(spec, tokenizer)


def _require_fitting_checkpoint(
    references: References, field: str, data: DataShape, changes: TrainSettings | None = None
) -> None:
    """Refuse the checkpoint in `field` if it is here, and cannot take data of this shape."""
    reference, config = references.of(field), references.of("model")
    if config:
        with references.blaming("model"):
            refuse_named_size(config.text)
    if not (reference and _is_here(reference)) or (config and not _is_here(config)):
        return
    with references.blaming(field):
        name = str(checkpoint_to_branch(reference.location)) if field == "branch_from" else reference.location
        checkpoint = Checkpoint(name, config.location if config else None)
        _ = checkpoint.weights  # Looking for them refuses a folder that has none.
        checkpoint.fitted(data, ignore, changes)
