"""Whether settings, a tokenizer and datasets go together. The commands and the service refuse by the same rules."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from maskmill.data.manifest import Manifest
from maskmill.errors import InputError
from maskmill.specs.data import ExampleSettings, PipelineSettings, PrepareSettings
from maskmill.specs.training import EvalSpec, TrainSettings
from maskmill.tokenizer import kinds
from maskmill.tokenizer.base import Tokenizer

_Settings = TypeVar("_Settings", bound=ExampleSettings)


def needs_word_marks(settings: ExampleSettings, tokenizer: Tokenizer) -> bool:
    """Whether the recipe needs word starts that the ids do not tell."""
    return (settings.whole_word or settings.recipe == "albert") and tokenizer.continuation_ids is None


def with_recipe_for(spec: _Settings, tokenizer: Tokenizer) -> _Settings:
    """A vocabulary of k-mers picks the recipe that it was made for, unless one is given."""
    if not tokenizer.kmer_size or "recipe" in spec.model_fields_set:
        return spec
    return spec.parse({**spec.given(type(spec)), "recipe": "dna" if tokenizer.takes_raw_dna else "dnabert"})


def fitting_tokenizer(spec: PrepareSettings, tokenizer: Tokenizer) -> Tokenizer:
    """The tokenizer as the recipe uses it."""
    if spec.is_dna and not tokenizer.kmer_size:
        raise InputError(
            f"--recipe {spec.recipe} needs k-mers, and {spec.tokenizer} has other tokens. Use --tokenizer dna6."
        )
    if tokenizer.kmer_size and not spec.is_dna:
        raise InputError(
            f"{spec.tokenizer} is a vocabulary of k-mers, which {spec.recipe} cannot use. Use --recipe dnabert or dna."
        )
    if needs_word_marks(spec, tokenizer) and not tokenizer.backend.pre_tokenizer:
        raise InputError(
            f"{spec.tokenizer} does not split text into words. Use the bert or roberta recipe, without --whole-word."
        )
    if spec.is_dna and tokenizer.takes_raw_dna != (spec.recipe == "dna"):
        return kinds.of_kmers(tokenizer.vocabulary, tokenizer.special_tokens, raw=spec.recipe == "dna")
    return tokenizer


@dataclass(frozen=True)
class DataShape:
    """What a model and a run's settings must agree with."""

    length: int
    pairs: bool
    tokenizer: Tokenizer | None
    vocab_size: int  # Without a tokenizer, the fewest tokens that cover the ids.
    is_packed: bool = False
    is_dynamic: bool = False
    has_held_out: bool = False

    @staticmethod
    def of(manifest: Manifest, tokenizer: Tokenizer | None, split: str | None = None) -> "DataShape":
        """Of one split, or of all."""
        layouts = [manifest.splits[split]] if split else list(manifest.splits.values())
        main = manifest.splits[split or "train"]
        length = max(layout.max_seq_length for layout in layouts)
        return DataShape(
            length,
            main.has_pairs,
            tokenizer,
            manifest.vocab_size,
            main.is_packed,
            main.masking.dynamic,
            "eval" in manifest.splits,
        )

    @staticmethod
    def expected(spec: PipelineSettings, tokenizer: Tokenizer | None, vocab_size: int = 1) -> "DataShape":
        """Of a dataset that is yet to be made."""
        size = tokenizer.vocab_size if tokenizer else vocab_size
        has_held_out = spec.eval_fraction != 0 or bool(spec.eval_input)
        return DataShape(
            spec.max_seq_length,
            spec.has_pairs,
            tokenizer,
            size,
            spec.is_packed,
            spec.masking == "dynamic",
            has_held_out,
        )

    @property
    def pad_id(self) -> int:
        return self.tokenizer.special_ids.pad if self.tokenizer else 0

    @property
    def usual_model(self) -> str:
        return "modernbert-tiny" if self.is_packed else "tiny"


def common_shape(trained: Mapping[str, DataShape], evaluated: Mapping[str, DataShape]) -> DataShape:
    """Of the datasets of one run, by their names."""
    shapes = {**evaluated, **trained}
    first_name, first = next(iter(trained.items()))
    for name, shape in shapes.items():
        if shape.pairs != first.pairs and (name in trained or shape.pairs):
            with_pairs, without = (name, first_name) if shape.pairs else (first_name, name)
            raise InputError(
                f"{with_pairs} holds sentence pairs, and {without} does not. Prepare both with one --recipe."
            )
    known = [(name, shape.tokenizer) for name, shape in (*trained.items(), *evaluated.items()) if shape.tokenizer]
    for name, shape in shapes.items() if known else ():
        _require_same_tokens(*known[0], name, shape)
    return dataclasses.replace(
        first,
        length=max(shape.length for shape in shapes.values()),
        tokenizer=known[0][1] if known else None,
        vocab_size=max(shape.vocab_size for shape in shapes.values()),
        is_packed=any(shape.is_packed for shape in trained.values()),
        has_held_out=bool(evaluated) or any(shape.has_held_out for shape in trained.values()),
    )


def _require_same_tokens(owner: str, tokenizer: Tokenizer, name: str, shape: DataShape) -> None:
    theirs = shape.tokenizer.info if shape.tokenizer else None
    if (theirs and theirs.sha256 != tokenizer.info.sha256) or shape.vocab_size > tokenizer.vocab_size:
        found = f"{theirs} (hash {theirs.sha256[:8]})" if theirs else f"ids up to {shape.vocab_size - 1:,}"
        raise InputError(
            f"The tokenizers differ: {owner} has {tokenizer.info} (hash {tokenizer.info.sha256[:8]}), and {name} has "
            f"{found}. Prepare that with --tokenizer {owner}."
        )


def require_held_out(spec: TrainSettings, shape: DataShape) -> None:
    if spec.target_accuracy and not shape.has_held_out:
        raise InputError(f"--target-accuracy needs a held-out split. Prepare {spec.datasets[0]} with --eval-fraction.")


def require_dynamic(spec: TrainSettings, shapes: Sequence[DataShape]) -> None:
    """`shapes` are those of `spec.datasets`."""
    for name, shape in zip(spec.datasets, shapes, strict=True):
        if (spec.mask_prob or spec.mask_shares) and not shape.is_dynamic:
            flag = "--mask-prob" if spec.mask_prob else "--mask-shares"
            raise InputError(
                f"{name} has stored masks, which {flag} cannot change. Prepare it with --masking dynamic."
            )


def split_to_score(spec: EvalSpec, manifest: Manifest) -> str:
    """Records that were adopted without a second set are all there is to score."""
    is_alone = manifest.adopted and "eval" not in manifest.splits
    return "train" if is_alone and "split" not in spec.model_fields_set else spec.split


def require_examples_for(processes: int, batch_size: int) -> None:
    if processes > batch_size:
        raise InputError(f"--batch-size {batch_size} is too few examples for {processes} processes. Raise it.")
