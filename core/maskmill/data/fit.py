"""Whether settings, a tokenizer and datasets go together. The commands and the service refuse by the same rules."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from maskmill.data.manifest import Manifest
from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting
from maskmill.specs.data import PROTEIN_TOKENIZER, ExampleSettings, PipelineSettings, PrepareSettings
from maskmill.specs.recipes import RECIPES
from maskmill.specs.training import EvalSpec, TrainingSettings, TrainSettings
from maskmill.tokenizer import kinds
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.info import SpecialIds

_Settings = TypeVar("_Settings", bound=ExampleSettings)


def needs_word_marks(settings: ExampleSettings, tokenizer: Tokenizer) -> bool:
    """Return whether the recipe needs word starts that the ids do not tell."""
    return (settings.whole_word or settings.traits.stores_word_starts) and tokenizer.continuation_ids is None


def _recipe_of(tokenizer: Tokenizer) -> str | None:
    """Return the recipe that a tokenizer for DNA or proteins was made for."""
    if tokenizer.kmer_size:
        return "dna" if tokenizer.takes_raw_dna else "dnabert"
    return {"dna": "dnabert2", "protein": "protein"}.get(tokenizer.alphabet)


def with_recipe_for(spec: _Settings, tokenizer: Tokenizer) -> _Settings:
    """Return the spec with its tokenizer's own recipe, unless it names one or the tokenizer is for text."""
    if not (recipe := _recipe_of(tokenizer)) or "recipe" in spec.model_fields_set:
        return spec
    return spec.parse({**spec.given(type(spec)), "recipe": recipe})


def fitting_tokenizer(spec: PrepareSettings, tokenizer: Tokenizer) -> Tokenizer:
    """Return the tokenizer as the recipe uses it, or refuse one that the recipe cannot use."""
    recipe, own_recipe = spec.traits, _recipe_of(tokenizer)
    if recipe.alphabet == "protein" and tokenizer.has_residues and not own_recipe:
        return kinds.of_residues(tokenizer.vocabulary, tokenizer.special_tokens)
    if tokenizer.kmer_size and not recipe.has_kmers:
        raise InputError(
            f"{spec.tokenizer} is a vocabulary of k-mers, which {spec.recipe} cannot use.",
            Phrase("Use {recipe} or dna.", recipe="dnabert"),
        )
    as_text = recipe.is_text and tokenizer.alphabet == "dna"  # BPE can also take lines of bases as words.
    if own_recipe and own_recipe != spec.recipe and not (tokenizer.kmer_size or as_text):
        kind = "BPE for DNA" if tokenizer.alphabet == "dna" else "proteins"
        raise InputError(
            f"{spec.tokenizer} is a vocabulary of {kind}, which {spec.recipe} cannot use.",
            Phrase("Use {recipe}.", recipe=own_recipe),
        )
    if not (own_recipe or recipe.is_text):
        needed, fix = "k-mers", Phrase("Use {tokenizer}.", tokenizer="dna6")
        if recipe.alphabet == "protein":
            needed, fix = "residues", Phrase("Use {tokenizer}.", tokenizer=PROTEIN_TOKENIZER)
        elif not recipe.has_kmers:
            needed, fix = "BPE of bases", Phrase("Make it of the DNA with `maskmill vocab --algorithm bpe`.")
        raise InputError(
            Phrase("{recipe} needs {}, and {} has other tokens.", needed, spec.tokenizer, recipe=spec.recipe), fix
        )
    if needs_word_marks(spec, tokenizer) and not tokenizer.backend.pre_tokenizer:
        raise InputError(
            f"{spec.tokenizer} does not split text into words.",
            Phrase("Use the bert or roberta recipe, without {whole_word}."),
        )
    if recipe.has_kmers and tokenizer.takes_raw_dna != recipe.tiles_kmers:
        return kinds.of_kmers(tokenizer.vocabulary, tokenizer.special_tokens, raw=recipe.tiles_kmers)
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
    usual_model: str = "tiny"

    @staticmethod
    def of(manifest: Manifest, tokenizer: Tokenizer | None, split: str | None = None) -> "DataShape":
        """Return the shape of one split of a dataset, or of all its splits."""
        layouts = [manifest.splits[split]] if split else list(manifest.splits.values())
        main = manifest.splits[split or "train"]
        length = max(layout.max_seq_length for layout in layouts)
        model = RECIPES[manifest.spec["recipe"]].usual_model
        return DataShape(
            length,
            main.has_pairs,
            tokenizer,
            manifest.vocab_size,
            main.is_packed,
            main.masking.dynamic,
            "eval" in manifest.splits,
            model,
        )

    @staticmethod
    def expected(spec: PipelineSettings, tokenizer: Tokenizer | None, vocab_size: int = 1) -> "DataShape":
        """Return the shape that a dataset will have once it is prepared."""
        size = tokenizer.vocab_size if tokenizer else vocab_size
        has_held_out = spec.eval_fraction != 0 or bool(spec.eval_input)
        recipe, is_dynamic = spec.traits, spec.masking == "dynamic"
        return DataShape(
            spec.max_seq_length,
            recipe.has_pairs,
            tokenizer,
            size,
            recipe.is_packed,
            is_dynamic,
            has_held_out,
            recipe.usual_model,
        )

    @property
    def special_ids(self) -> SpecialIds | None:
        return self.tokenizer.special_ids if self.tokenizer else None

    @property
    def pad_id(self) -> int:
        return self.tokenizer.special_ids.pad if self.tokenizer else 0


def common_shape(trained: Mapping[str, DataShape], evaluated: Mapping[str, DataShape]) -> DataShape:
    """Return one shape for the datasets of a run, given by their names. Refuse those that do not go together."""
    shapes = {**evaluated, **trained}
    first_name, first = next(iter(trained.items()))
    for name, shape in shapes.items():
        if shape.pairs != first.pairs and (name in trained or shape.pairs):
            with_pairs, without = (name, first_name) if shape.pairs else (first_name, name)
            raise InputError(
                f"{with_pairs} holds sentence pairs, and {without} does not.",
                Phrase("Prepare both with one {recipe}."),
            )
    known = [(name, shape.tokenizer) for name, shape in (*trained.items(), *evaluated.items()) if shape.tokenizer]
    if known:
        for name, shape in shapes.items():
            if name in trained or not _is_of_base(known[0][1], shape):
                _require_same_tokens(*known[0], name, shape)
    leading = next((shape for shape in trained.values() if shape.is_packed), first)
    return dataclasses.replace(
        first,
        length=max(shape.length for shape in shapes.values()),
        tokenizer=known[0][1] if known else None,
        vocab_size=max(shape.vocab_size for shape in shapes.values()),
        is_packed=leading.is_packed,
        usual_model=leading.usual_model,
        has_held_out=bool(evaluated) or any(shape.has_held_out for shape in trained.values()),
    )


def _is_of_base(tokenizer: Tokenizer, shape: DataShape) -> bool:
    """Return whether the data was made with the vocabulary that `tokenizer` adds to, so that it can be scored."""
    base = shape.tokenizer
    return bool(base and base.tokens != tokenizer.tokens and tokenizer.extends(base))


def _require_same_tokens(owner: str, tokenizer: Tokenizer, name: str, shape: DataShape) -> None:
    theirs = shape.tokenizer.info if shape.tokenizer else None
    if (theirs and theirs.sha256 != tokenizer.info.sha256) or shape.vocab_size > tokenizer.vocab_size:
        found = f"{theirs} (hash {theirs.sha256[:8]})" if theirs else f"ids up to {shape.vocab_size - 1:,}"
        raise InputError(
            f"The tokenizers differ: {owner} has {tokenizer.info} (hash {tokenizer.info.sha256[:8]}), and {name} has "
            f"{found}.",
            Phrase("Prepare that with {tokenizer}.", tokenizer=owner),
        )


def require_held_out(spec: TrainSettings, shape: DataShape) -> None:
    if spec.target_accuracy and not shape.has_held_out:
        raise InputError(
            Phrase("{target_accuracy} needs a held-out split."),
            Phrase("Prepare {} with {eval_fraction}.", spec.datasets[0]),
        )


def require_dynamic(spec: TrainSettings, shapes: Sequence[DataShape]) -> None:
    """Refuse settings for masks if a dataset has stored ones. `shapes` are those of `spec.datasets`."""
    for name, shape in zip(spec.datasets, shapes, strict=True):
        if (setting := setting_for_dynamic_masks(spec)) and not shape.is_dynamic:
            raise InputError(
                Phrase("{} has stored masks, which {} cannot change.", name, setting),
                Phrase("Prepare it with {masking}.", masking="dynamic"),
            )
        require_no_pairs_cut(spec, name, shape)


def setting_for_dynamic_masks(spec: TrainingSettings) -> Setting | None:
    """Return a setting of the spec that needs masks which are drawn in training, if it has one."""
    names = ["mask_shares", "start_length"]
    if isinstance(spec, TrainSettings):  # In `run`, this one is the dataset's.
        names.insert(0, "mask_prob")
    return next((Setting(name) for name in names if getattr(spec, name)), None)


def require_no_pairs_cut(spec: TrainingSettings, name: str, shape: DataShape) -> None:
    if spec.start_length and shape.pairs:
        raise InputError(
            Phrase("{} holds sentence pairs, which {start_length} cannot cut.", name),
            Phrase("Leave it out, or use {recipe}.", recipe="roberta"),
        )


def split_to_score(spec: EvalSpec, manifest: Manifest) -> str:
    """Return the split to evaluate. That is `train` by default for adopted records that have no other."""
    is_alone = manifest.adopted and "eval" not in manifest.splits
    return "train" if is_alone and "split" not in spec.model_fields_set else spec.split


def require_examples_for(processes: int, batch_size: int) -> None:
    if processes > batch_size:
        raise InputError(
            Phrase("{batch_size} is too few examples for {} processes.", processes, batch_size=batch_size), "Raise it."
        )
