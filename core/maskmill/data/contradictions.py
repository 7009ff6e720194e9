"""Finding where a manifest contradicts itself or its tokenizer. No shard is read.

A manifest states many things twice, so an edit or a flipped bit usually shows as a difference between the two.
"""

import re
from collections.abc import Iterator
from typing import Any

from maskmill.data.examples import MASK_COLUMNS
from maskmill.data.manifest import Manifest, Split
from maskmill.data.shards import FORMATS
from maskmill.phrases import shortened
from maskmill.specs.recipes import RECIPES, Recipe
from maskmill.tokenizer.info import TokenizerInfo

_SHARD_NAME = re.compile(r"\w+/part-\d+-of-(\d{1,9})\.[\w.]+")
_PAIR_COLUMNS = ("segment_ids", "next_sentence_labels")
_LARGEST_COUNT = 1 << 62
_LARGEST_BLOCK = 1 << 24  # In tokens. A block is decoded whole, and ours have a hundredth of this.


def differences_from_tokenizer(stated: TokenizerInfo, actual: TokenizerInfo) -> Iterator[str]:
    """Compare what a manifest says of its tokenizer with the stored one. An older manifest may say less."""
    found = _flattened(actual.model_dump())
    for key, value in _flattened(stated.model_dump(exclude_unset=True)).items():
        if value != found[key]:
            yield f"tokenizer.{key} is {shortened(value)}, and the stored tokenizer has {found[key]}"


def _flattened(info: dict[str, Any]) -> dict[str, Any]:
    special_ids = info.pop("special_ids")
    return info | {f"special_ids.{role}": index for role, index in special_ids.items()}


def contradictions(manifest: Manifest) -> Iterator[str]:
    """Describe each value that cannot be true beside the others."""
    if not (isinstance(recipe := manifest.spec.get("recipe"), str) and recipe in RECIPES):
        yield f"spec.recipe is {shortened(recipe)}, which is not a recipe"
        return
    if manifest.adopted and manifest.sources:
        yield "it is adopted, and also has sources of text"
    if manifest.adopted and manifest.adopted.largest_id >= manifest.vocab_size:
        yield f"adopted.largest_id is {manifest.adopted.largest_id}, and there are {manifest.vocab_size} tokens"
    for name, split in manifest.splits.items():
        if name not in ("train", "eval"):
            yield f"it has a split named {shortened(name)}"
            continue
        if bool(split.text) == bool(manifest.adopted):
            yield f"splits.{name}.text must be null for adopted records, and only for those"
        faults = [
            *_against_settings(manifest, name, split),
            *_of_features(split, RECIPES[recipe]),
            *_of_masking(split, manifest.tokenizer),
            *_of_counts(split),
            *_of_shard_names(name, split),
        ]
        yield from (f"splits.{name}.{fault}" for fault in faults)


def _against_settings(manifest: Manifest, name: str, split: Split) -> Iterator[str]:
    """Compare a split with `spec`, which leaves out some settings, and nearly all for adopted records."""
    masking, is_training = split.masking, name == "train"
    if manifest.adopted and not is_training:
        return  # Those records may be of another length or format.
    rate = "eval_mask_prob" if not is_training and manifest.spec.get("eval_mask_prob") else "mask_prob"
    pairs: dict[str, tuple[str, object]] = {
        "format": ("format", split.format),
        "max_seq_length": ("max_seq_length", split.max_seq_length),
        "max_predictions": ("max_predictions", split.max_predictions),
        "masking.probability": (rate, masking.probability),
        "masking.whole_word": ("whole_word", masking.whole_word),
        "masking.ngram": ("ngram", masking.ngram),
        "masking.repeat_weight": ("repeat_weight", masking.repeat_weight),
    }
    if is_training:  # Held-out masks are always stored, and on the forward strand.
        pairs["masking.dynamic"] = ("masking", "dynamic" if masking.dynamic else "static")
        pairs["masking.reverse_complement"] = ("reverse_complement", masking.reverse_complement)
    spec = manifest.spec if manifest.adopted else {"reverse_complement": False, "repeat_weight": 1, **manifest.spec}
    for key, (setting, value) in pairs.items():
        if setting in spec and spec[setting] != value:
            yield f"{key} is {value}, and spec.{setting} is {shortened(spec[setting])}"
    kmer_size = manifest.tokenizer.kmer_size if manifest.tokenizer else None
    span = spec.get("mask_span") or (kmer_size if RECIPES[spec["recipe"]].overlaps_kmers else None)
    if masking.span != span:
        yield f"masking.span is {masking.span}, and the settings give {shortened(span)}"


def _of_features(split: Split, recipe: Recipe) -> Iterator[str]:
    """Compare a split's features with those that its recipe, its masking and its format call for."""
    needed = {"input_ids"}
    if recipe.has_pairs:
        needed.update(_PAIR_COLUMNS)
    if recipe.is_packed:
        needed.add("position_ids")
    if not split.masking.dynamic:
        needed.update(MASK_COLUMNS)
    if split.masking.repeat_weight != 1:
        needed.add("soft_masked")
    needed = set(FORMATS[split.format].features(list(needed)))
    if missing := sorted(needed - set(split.features)):
        yield f"features lacks {', '.join(missing)}, which its recipe, format or masking calls for"
    if others := sorted(set(split.features) - needed - {"token_boundary"}):
        yield f"features has {shortened(', '.join(others))}, which its recipe, format or masking rules out"
    if len(set(split.features)) < len(split.features):
        yield "features has a name twice"


def _of_masking(split: Split, tokenizer: TokenizerInfo | None) -> Iterator[str]:
    masking = split.masking
    limits = {
        "probability": (masking.probability, 0, 1),
        "repeat_weight": (masking.repeat_weight, 0, 1),
        "ngram": (masking.ngram, 1, 1 << 16),
        "span": (1 if masking.span is None else masking.span, 1, 1 << 16),
    }
    for key, (value, lowest, highest) in limits.items():
        if not lowest <= value <= highest:
            yield f"masking.{key} is {value}, which is not from {lowest} to {highest}"
    if masking.dynamic and not tokenizer:
        yield "masking is dynamic, and there is no tokenizer"
    if masking.reverse_complement and not (tokenizer and tokenizer.kmer_size):
        yield "masking.reverse_complement is set, and the tokenizer is not for DNA"


def _of_counts(split: Split) -> Iterator[str]:
    if split.block_rows * max(split.max_seq_length, split.max_predictions) > _LARGEST_BLOCK:
        yield f"block_rows is {split.block_rows}, which is far too many for examples of its size"
    for key, count in split.text or ():
        if not 0 <= count <= _LARGEST_COUNT:
            yield f"text.{key} is {shortened(count)}, which is not a count"
    if (text := split.text) and text.unknown_tokens > text.tokens:
        yield f"text has {text.unknown_tokens:,} unknown tokens among {text.tokens:,}"
    for number, shard in enumerate(split.shards):
        limits = {
            "rows": (0, _LARGEST_COUNT),
            "bytes": (0, _LARGEST_COUNT),
            "tokens": (shard.rows, shard.rows * split.max_seq_length),
            "predictions": (0, 0 if split.masking.dynamic else shard.tokens),
            "label_1_rows": (0, shard.rows if split.has_pairs else 0),
        }
        for key, (lowest, highest) in limits.items():
            if not lowest <= (count := getattr(shard, key)) <= highest:
                yield f"shards.{number}.{key} is {count:,}, and can be only from {lowest:,} to {highest:,}"


def _of_shard_names(name: str, split: Split) -> Iterator[str]:
    """Check each shard's name, which tells its split, its number, the count of shards and their format."""
    count = len(split.shards)
    for number, shard in enumerate(split.shards):
        if not (parts := _SHARD_NAME.fullmatch(shard.path)):
            continue
        expected = f"{name}/part-{number:05}-of-{count:05}.{split.format}"
        if int(parts[1]) != count:
            yield f"shards lists {count:,}, and {shortened(shard.path)} is one of {int(parts[1]):,}"
            return
        if shard.path.removesuffix(".gz") != expected:
            yield f"shards.{number}.path is {shortened(shard.path)}, where {expected} belongs"
