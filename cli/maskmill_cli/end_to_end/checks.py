"""Settling what `run` leaves open, and refusing at once what training would refuse after the data was made."""

from maskmill.data import fit
from maskmill.data.dataset import Dataset
from maskmill.errors import InputError, require_extra
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import named_architecture
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.phrases import Phrase
from maskmill.runs.checkpoint_store import checkpoint_to_branch
from maskmill.specs.data import PrepareSpec
from maskmill.specs.training import RunSpec
from maskmill.system.gpus import installed_gpus
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli.end_to_end.run_data import has_begun, stored_tokenizer


def _tokenizer_for_dna(spec: RunSpec, listener: Listener) -> str | None:
    """Return dna6 if the recipe or the corpus is DNA, and None if the run has a vocabulary of its own."""
    from maskmill_pipeline.for_runs import holds_dna

    if spec.traits.is_dna:
        return "dna6"
    if stored := stored_tokenizer(spec):
        return "dna6" if load_tokenizer(stored).kmer_size else None
    if spec.model_fields_set & {"recipe", "algorithm", "vocab_size"} or not holds_dna(spec, spec.out):
        return None
    listener(Notice(Phrase("The corpus is DNA, so the tokenizer is dna6. {tokenizer} names another.")))
    return "dna6"


def settled(spec: RunSpec, listener: Listener) -> RunSpec:
    """Return the spec with the tokenizer and the recipe that its model calls for, or refuse it."""

    require_extra("all", "apache_beam", "torch", "safetensors", "tensorboard")
    weights = str(checkpoint_to_branch(spec.branch_from)) if spec.branch_from else spec.init_checkpoint
    checkpoint = Checkpoint(weights, spec.model) if weights else None
    if checkpoint and not (spec.tokenizer or checkpoint.tokenizer):
        raise InputError(f"{checkpoint} has no tokenizer.", Phrase("Name the model's own with {tokenizer}."))
    name = spec.tokenizer or (checkpoint.name if checkpoint else _tokenizer_for_dna(spec, listener))
    tokenizer = load_tokenizer(name, spec.lowercase, spec.strip_accents, for_preparing=True) if name else None
    spec = spec.model_copy(update={"tokenizer": name})
    if tokenizer:
        spec = fit.with_recipe_for(spec, tokenizer)
    config = checkpoint.architecture if checkpoint else named_architecture(spec.model or "tiny", 1, 1, False)
    if config.usual_recipe and "recipe" not in spec.model_fields_set:
        spec = RunSpec.parse({**spec.given(RunSpec), "recipe": config.usual_recipe})
    if spec.mask_shares and spec.masking != "dynamic":
        raise InputError(
            Phrase("{mask_shares} is for masks that are drawn in training."),
            Phrase("Add {masking}.", masking="dynamic"),
        )
    if tokenizer:
        tokenizer = fit.fitting_tokenizer(PrepareSpec.parse(spec.given(PrepareSpec)), tokenizer)
    scored = {
        str(each): fit.DataShape.of(each.manifest, each.known_tokenizer) for each in map(Dataset, spec.eval_datasets)
    }
    if scored and not tokenizer:
        raise InputError(
            Phrase("{eval_datasets} need the same tokenizer."),
            Phrase("Give {tokenizer}.", tokenizer=spec.eval_datasets[0]),
        )
    data = fit.common_shape({name or "The corpus": fit.DataShape.expected(spec, tokenizer, spec.vocab_size)}, scored)
    if checkpoint and not has_begun(spec):
        checkpoint.fitted(data, listener, spec.grow_vocab, spec.grow_positions)
        _ = checkpoint.weights  # Finding them refuses a checkpoint that has none.
    elif not checkpoint:
        named_architecture(spec.model or data.usual_model, data.vocab_size, data.length, data.pairs, data.pad_id)
    if spec.device == "cuda" or (spec.device == "auto" and installed_gpus()):  # Else PyTorch need not load yet.
        from maskmill_trainer.distributed.hardware import gpu_count

        gpu_count(spec.device)
    return spec
