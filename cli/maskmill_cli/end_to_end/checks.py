"""Settling what `run` leaves open, and refusing at once what training would refuse after the data was made."""

from maskmill.data import fit
from maskmill.data.dataset import Dataset
from maskmill.errors import InputError, require_extra
from maskmill.events import Listener, Notice
from maskmill.model_files.architecture import named_architecture
from maskmill.model_files.checkpoint import first_weights_of
from maskmill.phrases import Phrase
from maskmill.specs.data import PROTEIN_TOKENIZER, USUAL_DNA_TOKENS, PrepareSpec
from maskmill.specs.whole_run import RunSpec
from maskmill.system.gpus import installed_gpus
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_cli.end_to_end.run_data import has_begun, stored_tokenizer

_BUILT_IN = {"dna": "dna6", "protein": PROTEIN_TOKENIZER}


def _for_sequences(spec: RunSpec, listener: Listener) -> RunSpec:
    """Return the spec with the tokenizer for a corpus of DNA or proteins, or with the recipe for BPE of DNA."""
    from maskmill_pipeline.for_runs import corpus_alphabet

    alphabet, is_bpe = spec.traits.alphabet, spec.traits.is_dna and not spec.traits.has_kmers
    if "recipe" not in spec.model_fields_set:
        is_bpe = spec.algorithm == "bpe"
        if stored := stored_tokenizer(spec):
            alphabet, is_bpe = (own := load_tokenizer(stored)).alphabet, not own.kmer_size
        elif is_bpe or not spec.model_fields_set & {"algorithm", "vocab_size"}:
            alphabet = corpus_alphabet(spec, spec.out)
            if alphabet != "text" and not (is_bpe and alphabet == "dna"):
                kind = "DNA" if alphabet == "dna" else "proteins"
                choice = f"The corpus is {kind}, so the tokenizer is {_BUILT_IN[alphabet]}."
                listener(Notice(Phrase("{} {tokenizer} names another.", choice)))
    if alphabet == "dna" and is_bpe:
        return RunSpec.parse(
            {"vocab_size": USUAL_DNA_TOKENS, **spec.given(RunSpec), "recipe": "dnabert2", "algorithm": "bpe"}
        )
    return spec.model_copy(update={"tokenizer": _BUILT_IN.get(alphabet)})


def settled(spec: RunSpec, listener: Listener) -> RunSpec:
    """Return the spec with the tokenizer and the recipe that its model calls for, or refuse it."""

    require_extra("all", "apache_beam", "torch", "safetensors", "tensorboard")
    checkpoint = first_weights_of(spec)
    if checkpoint and not (spec.tokenizer or checkpoint.tokenizer):
        raise InputError(f"{checkpoint} has no tokenizer.", Phrase("Name the model's own with {tokenizer}."))
    own = checkpoint.name if checkpoint and not spec.transplant_vocab else None
    if not (spec.tokenizer or own):
        spec = _for_sequences(spec, listener)
    name = spec.tokenizer or own
    tokenizer = load_tokenizer(name, spec.lowercase, spec.strip_accents, for_preparing=True) if name else None
    spec = spec.model_copy(update={"tokenizer": name})
    if tokenizer:
        spec = fit.with_recipe_for(spec, tokenizer)
    config = checkpoint.architecture if checkpoint else named_architecture(spec.model or "tiny", 1, 1, False)
    if config.usual_recipe and "recipe" not in spec.model_fields_set:
        spec = RunSpec.parse({**spec.given(RunSpec), "recipe": config.usual_recipe})
    if (setting := fit.setting_for_dynamic_masks(spec)) and spec.masking != "dynamic":
        raise InputError(
            Phrase("{} is for masks that are drawn in training.", setting),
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
    fit.require_no_pairs_cut(spec, f"The {spec.recipe} recipe's data", data)
    if checkpoint and not has_begun(spec):
        checkpoint.fitted(data, listener, spec)
        _ = checkpoint.weights  # Finding them refuses a checkpoint that has none.
    elif not checkpoint:
        named_architecture(spec.model or data.usual_model, data.vocab_size, data.length, data.pairs, data.pad_id)
    if spec.device == "cuda" or (spec.device == "auto" and installed_gpus()):  # Else PyTorch need not load yet.
        from maskmill_trainer.distributed.hardware import gpu_count

        gpu_count(spec.device)
    if spec.extend_vocab:  # The checks above hold for the extended vocabulary too, which is yet to be made.
        return spec.model_copy(update={"tokenizer": None, "grow_vocab": True})
    return spec
