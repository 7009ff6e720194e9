"""Refusing a job whose tokenizer, datasets and models do not fit each other."""

from typing import TYPE_CHECKING

from maskmill.data import fit
from maskmill.data.fit import DataShape
from maskmill.errors import InputError
from maskmill.events import ignore
from maskmill.model_files.architecture import named_architecture
from maskmill.model_files.checkpoint import Checkpoint, refuse_named_size
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import checkpoint_to_branch
from maskmill.specs.data import PrepareSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill.specs.whole_run import WholeRunSettings
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_api.errors import RefusalError
from maskmill_api.kinds import KINDS
from maskmill_api.service.references import Reference, References
from maskmill_api.store.pages import AnyRow

if TYPE_CHECKING:
    from maskmill.data.dataset import Dataset


def admit_preparing(spec: PrepareSettings, references: References) -> None:
    with references.blaming("tokenizer"):
        _fitted(spec, references)


def admit_whole_run(spec: WholeRunSettings, references: References) -> None:
    if (tokenizer := references.of("tokenizer")) and tokenizer.is_here:
        with references.blaming("tokenizer"):
            load_tokenizer(tokenizer.location, spec.lowercase, spec.strip_accents, for_preparing=True)
    for field in ("init_checkpoint", "branch_from"):
        if references.of(field):
            _checkpoint(references, field)


def admit_readers_of_text(references: References, field: str) -> None:
    """Refuse those of the models in a field that are here, and are no models or have no tokenizer."""
    for reference in references.each_of(field):
        if reference.is_here:
            with references.blaming(field):
                checkpoint = Checkpoint(reference.location)
                if not (checkpoint.weights and checkpoint.tokenizer):
                    raise InputError(f"{reference.text} has no tokenizer.", "Upload the model with its own.")


def _awaits_a_run(references: References) -> bool:
    """Return whether a dataset is yet to be made by a run, whose settings do not tell its shape."""
    datasets = (each for each in references.all if each.role == "dataset" and each.is_pending)
    return any(each.maker and KINDS[each.maker.kind].trains for each in datasets)


def admit_scoring(spec: EvalSpec, references: References) -> None:
    if _awaits_a_run(references):
        return
    (reference,) = references.each_of("dataset")
    data = _shape(reference, references)
    with references.blaming("split"):
        split = spec.split if reference.is_pending else fit.split_to_score(spec, _opened(reference).manifest)
        if split == "eval" and not data.has_held_out:
            raise InputError(f"{spec.dataset} has no eval split.", Phrase("Use {split}.", split="train"))
    _require_fitting_checkpoint(references, "checkpoint", data)


def admit_training(spec: TrainSettings, references: References) -> None:
    from maskmill.runs.mix import Mix

    if _awaits_a_run(references):
        return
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
    elif (model := references.of("model")) and model.is_here:
        with references.blaming("model"):
            named_architecture(model.location, data.vocab_size, data.length, data.pairs, data.pad_id)


def _fitted(spec: PrepareSettings, references: References) -> tuple[PrepareSettings, Tokenizer | None]:
    """Return the spec and the tokenizer as `prepare` will use them. The tokenizer is None unless it is here."""
    reference = references.of("tokenizer")
    if not (reference and reference.is_here):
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
    if checkpoint := _checkpoint(references, field):
        with references.blaming(field):
            checkpoint.fitted(data, ignore, changes)


def _checkpoint(references: References, field: str) -> Checkpoint | None:
    """Return the checkpoint in `field` if it is here, or refuse what is none."""
    reference, config = references.of(field), references.of("model")
    if config:
        with references.blaming("model"):
            refuse_named_size(config.text)
    if not (reference and reference.is_here) or (config and not config.is_here):
        return None
    with references.blaming(field):
        name = str(checkpoint_to_branch(reference.location)) if field == "branch_from" else reference.location
        checkpoint = Checkpoint(name, config.location if config else None)
        _ = checkpoint.weights  # Looking for them refuses a folder that has none.
    return checkpoint
