"""Whether settings, a tokenizer and a dataset go together. The commands and the service refuse by the same rules."""

from collections.abc import Container

from maskmill.errors import InputError
from maskmill.specs.data import ExampleSettings, PrepareSettings
from maskmill.specs.training import TrainingSettings
from maskmill.tokenizer import Tokenizer


def needs_word_marks(settings: ExampleSettings, tokenizer: Tokenizer) -> bool:
    """Whether the recipe needs word starts that the ids do not tell."""
    return (settings.whole_word or settings.recipe == "albert") and tokenizer.continuation_ids is None


def require_fitting_tokenizer(spec: PrepareSettings, tokenizer: Tokenizer) -> None:
    if spec.is_dna and not tokenizer.kmer_size:
        raise InputError(
            f"--recipe dnabert needs k-mers, and {spec.tokenizer} has other tokens. Use --tokenizer dna6."
        )
    if tokenizer.kmer_size and not spec.is_dna and "recipe" in spec.model_fields_set:
        raise InputError(
            f"{spec.tokenizer} is a vocabulary of k-mers, which {spec.recipe} cannot use. Use --recipe dnabert."
        )
    if needs_word_marks(spec, tokenizer) and not tokenizer.backend.pre_tokenizer:
        raise InputError(
            f"{spec.tokenizer} does not split text into words. Use the bert or roberta recipe, without --whole-word."
        )


def require_held_out(spec: TrainingSettings, dataset: object, splits: Container[str]) -> None:
    if spec.target_accuracy and "eval" not in splits:
        raise InputError(f"--target-accuracy needs a held-out split. Prepare {dataset} with --eval-fraction.")


def require_examples_for(processes: int, batch_size: int) -> None:
    if processes > batch_size:
        raise InputError(f"--batch-size {batch_size} is too few examples for {processes} processes. Raise it.")
