"""Working out the layout of a split's records, and refusing files that disagree. A refusal gives both values."""

from collections.abc import Sequence

from maskmill.data.examples import MASK_COLUMNS
from maskmill.data.manifest import Layout, Masking
from maskmill.data.shards import BLOCK_TOKENS, FORMATS
from maskmill.data.shards.padding import width_of
from maskmill.errors import InputError
from maskmill.interop.adoption.inventory import Inventory, RecordFile
from maskmill.phrases import Phrase
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.base import Tokenizer

_APART = "Adopt each kind of file into a dataset of its own."


def _features(file: RecordFile) -> list[str]:
    """Return the features to read, judging by those that the file has. Refuse it if it has only some of a set."""
    features = ["input_ids", "input_mask"]
    if "next_sentence_labels" in file.widths:
        features += ["segment_ids", "next_sentence_labels"]
    if file.widths.keys() & {*MASK_COLUMNS, "masked_lm_weights"}:
        features += FORMATS[file.format].features(MASK_COLUMNS)
    if "token_boundary" in file.widths:
        features.append("token_boundary")
    if missing := [name for name in features if not file.widths.get(name)]:
        raise InputError(
            f"{file.path} has no {', '.join(missing)} of a fixed length; it has "
            f"{', '.join(sorted(file.widths)) or 'none'}.",
            "Give records that a create_pretraining_data.py wrote.",
        )
    return features


def layout_of(files: Sequence[RecordFile], tokenizer: Tokenizer | None) -> Layout:
    """Return the layout that the first file has, and refuse any file with another."""
    first, features = files[0], _features(files[0])
    length, is_dynamic = first.widths["input_ids"], "masked_lm_ids" not in features
    if is_dynamic and not tokenizer:
        cause = f"{first.path} holds no masks, and drawing them needs the vocabulary."
        raise InputError(cause, Phrase("Give {tokenizer}."))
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
            raise InputError(f"{file.path} is {file.format}, and {first.path} is {first.format}.", _APART)
        for name in sorted({*features, *_features(file)}):
            found = file.widths.get(name, 0)
            expected = width_of(layout, name) if name in features else 0
            if found != expected:
                other = "its other features call for" if file is first else f"{first.path} has"
                raise InputError(f"{file.path} has {found} {name} in a record, and {other} {expected}.", _APART)
    return layout


def require_same_kind(files: dict[str, list[RecordFile]], layouts: dict[str, Layout]) -> None:
    """Refuse pairs in one split beside single segments in the other."""
    paths = {layout.has_pairs: files[split][0].path for split, layout in layouts.items()}
    if len(paths) > 1:
        raise InputError(f"{paths[True]} holds sentence pairs, and {paths[False]} single segments.", _APART)


def require_one_vocabulary(inventories: Sequence[Inventory], tokenizer: Tokenizer | None) -> None:
    """Refuse files whose examples start with different ids. That id is [CLS], on which vocabularies seldom agree."""
    starts = [(each.file.path, each.first_id) for each in inventories if each.first_id is not None]
    for path, first_id in starts:
        found = f"The examples of {path} start with id {first_id}"
        if tokenizer and first_id != tokenizer.special_ids.cls:
            expected = f"the tokenizer's {tokenizer.special_tokens['cls']} is {tokenizer.special_ids.cls}"
            raise InputError(f"{found}, and {expected}.", "Give their own vocabulary.")
        if first_id != starts[0][1]:
            expected = f"those of {starts[0][0]} with {starts[0][1]}"
            raise InputError(f"{found}, and {expected}, so their vocabularies differ.", _APART)
