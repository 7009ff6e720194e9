"""What a split's records are, and whether all files say the same. A refusal has both values."""

from collections.abc import Sequence

from maskmill.data.examples import MASK_COLUMNS
from maskmill.data.manifest import Layout, Masking
from maskmill.data.shards import BLOCK_TOKENS
from maskmill.data.shards.padding import width_of
from maskmill.errors import InputError
from maskmill.interop.adoption.survey import RecordFile, Survey
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.base import Tokenizer

_APART = "Adopt each kind of file into a dataset of its own."


def _features(file: RecordFile) -> list[str]:
    """Of those that it should have, judging by the ones that it has."""
    features = ["input_ids", "input_mask"]
    if "next_sentence_labels" in file.widths:
        features += ["segment_ids", "next_sentence_labels"]
    if file.widths.keys() & {*MASK_COLUMNS, "masked_lm_weights"}:
        features += [*MASK_COLUMNS, *["masked_lm_weights"] * (file.format == "tfrecord")]
    features += ["token_boundary"] * ("token_boundary" in file.widths)
    if missing := [name for name in features if not file.widths.get(name)]:
        raise InputError(
            f"{file.path} has no {', '.join(missing)} of a fixed length; it has "
            f"{', '.join(sorted(file.widths)) or 'none'}. Give records that a create_pretraining_data.py wrote."
        )
    return features


def layout_of(files: Sequence[RecordFile], tokenizer: Tokenizer | None) -> Layout:
    first, features = files[0], _features(files[0])
    length, is_dynamic = first.widths["input_ids"], "masked_lm_ids" not in features
    if is_dynamic and not tokenizer:
        raise InputError(f"{first.path} holds no masks, and drawing them needs the vocabulary. Give --tokenizer.")
    rate = ExampleSettings().mask_prob
    layout = Layout(
        format=first.format,
        features=features,
        max_seq_length=length,
        max_predictions=first.widths.get("masked_lm_ids", max(1, round(length * rate))),
        block_rows=max(1, BLOCK_TOKENS // length),
        masking=Masking(probability=rate, dynamic=is_dynamic),
    )
    for file in files:
        if file.format != first.format:
            raise InputError(f"{file.path} is {file.format}, and {first.path} is {first.format}. {_APART}")
        for name in sorted({*features, *_features(file)}):
            found, expected = file.widths.get(name, 0), width_of(layout, name) * (name in features)
            if found != expected:
                other = "its other features call for" if file is first else f"{first.path} has"
                raise InputError(f"{file.path} has {found} {name} in a record, and {other} {expected}. {_APART}")
    return layout


def require_same_kind(files: dict[str, list[RecordFile]], layouts: dict[str, Layout]) -> None:
    if len({layout.has_pairs for layout in layouts.values()}) > 1:
        with_pairs, without = (
            files[split][0].path for split in sorted(layouts, key=lambda s: not layouts[s].has_pairs)
        )
        raise InputError(f"{with_pairs} holds sentence pairs, and {without} single segments. {_APART}")


def require_one_vocabulary(surveys: Sequence[Survey], tokenizer: Tokenizer | None) -> None:
    """Every example starts with [CLS], and vocabularies seldom agree on its id by chance."""
    starts = [(each.file.path, each.first_id) for each in surveys if each.first_id is not None]
    for path, first_id in starts:
        if tokenizer and first_id != tokenizer.special_ids.cls:
            raise InputError(
                f"The examples of {path} start with id {first_id}, and the tokenizer's "
                f"{tokenizer.special_tokens['cls']} is {tokenizer.special_ids.cls}. Give their own vocabulary."
            )
        if first_id != starts[0][1]:
            raise InputError(
                f"The examples of {path} start with id {first_id}, and those of {starts[0][0]} with {starts[0][1]}, "
                f"so their vocabularies differ. {_APART}"
            )
