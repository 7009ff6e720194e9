"""Checking a dataset against its manifest: every checksum, and every example's invariants."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from maskmill.data.contradictions import contradictions
from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.data.manifest import MANIFEST, TOKENIZER_FOLDER, Layout, Shard, Split
from maskmill.data.masking import budgets
from maskmill.data.shards import block_count
from maskmill.errors import InputError
from maskmill.events import Listener, Progress, ignore
from maskmill.numeric.arrays import Array, rows_of
from maskmill.tokenizer.info import TokenizerInfo


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with a file of a dataset."""

    path: str
    kind: Literal["missing", "damaged", "duplicated", "unlisted", "invalid"]
    detail: str


def verify(dataset: Dataset, listener: Listener = ignore) -> list[Problem]:
    """Return the faults of the tokenizer and the manifest, the first fault of each shard, and any stray shards."""
    problems, faults = [], list(contradictions(dataset.manifest))
    try:
        faults += dataset.tokenizer_contradictions()
    except InputError as error:
        problems.append(Problem(TOKENIZER_FOLDER, "damaged", error.message))
    problems += [Problem(MANIFEST, "invalid", fault) for fault in faults]
    shards = [(split, shard) for split in dataset.manifest.splits.values() for shard in split.shards]
    owners = {shard.sha256: shard for _, shard in reversed(shards)}
    for done, (split, shard) in enumerate(shards):
        listener(Progress("Verifying", done, len(shards), "shards"))
        # A shard from elsewhere is checked as it is fetched.
        problem = _check_file(dataset, shard, owners) if dataset.is_local else None
        if not problem and not faults:  # A wrong manifest would make sound examples look wrong.
            problem = _check_examples(dataset, split, shard)
        if problem:
            problems.append(problem)
    listener(Progress("Verifying", len(shards), len(shards), "shards"))
    if dataset.is_local:
        problems += _unlisted_files(dataset, owners)
    return problems


def _check_file(dataset: Dataset, shard: Shard, owners: dict[str, Shard]) -> Problem | None:
    """Compare a shard's file with its checksum. `owners` has the first shard that is listed with each checksum."""
    if not dataset.folder.exists(shard.path):
        return Problem(shard.path, "missing", "the manifest lists it, and the folder does not have it")
    owner = owners.get(found := dataset.folder.sha256(shard.path))
    if owner and owner is not shard:
        detail = "the manifest lists it twice" if owner.path == shard.path else f"it is a copy of {owner.path}"
        return Problem(shard.path, "duplicated", detail)
    if found != shard.sha256:
        size = dataset.folder.size(shard.path)
        detail = f"it has {size:,} bytes, not {shard.bytes:,}" if size != shard.bytes else "its checksum differs"
        return Problem(shard.path, "damaged", detail)
    return None


def _unlisted_files(dataset: Dataset, owners: dict[str, Shard]) -> Iterator[Problem]:
    """Report files among the shards that the manifest lacks. We would not read them, but a user's glob would."""
    for name, split in dataset.manifest.splits.items():
        listed = {shard.path for shard in split.shards}
        for path in (f"{name}/{file}" for file in (dataset.folder / name).names() if not file.startswith(".")):
            if path not in listed and (dataset.folder.path / path).is_file():
                if owner := owners.get(dataset.folder.sha256(path)):
                    yield Problem(path, "duplicated", f"it is a copy of {owner.path}, and not in the manifest")
                else:
                    yield Problem(path, "unlisted", "it is not in the manifest")


def _check_examples(dataset: Dataset, split: Split, shard: Shard) -> Problem | None:
    manifest, counts = dataset.manifest, Counter[str]()
    for block in range(block_count(shard, split)):
        try:
            examples = dataset.read_block(shard, split, block)
        except InputError as error:
            return Problem(shard.path, "damaged", error.message)
        if manifest.adopted or not manifest.tokenizer:
            rules = foreign_rules(examples, split, manifest.vocab_size)
        else:
            rules = broken_rules(examples, split, manifest.tokenizer)
        for rule, rows in rules:
            if len(rows):
                return Problem(shard.path, "invalid", f"example {block * split.block_rows + rows[0]}: {rule}")
        counts.update(examples.counts)
    for name, count in counts.items():
        if count != getattr(shard, name):
            return Problem(shard.path, "invalid", f"it has {count:,} {name}, not {getattr(shard, name):,}")
    return None


_Rules = Iterator[tuple[str, Array]]


def _range_rules(examples: Examples, shortest: int, longest: int, vocab_size: int) -> _Rules:
    lengths, ids, labels = examples.lengths, examples.input_ids, examples.masked_lm_ids
    positions, mask_rows = examples.masked_lm_positions, rows_of(examples.mask_offsets)
    outside = np.flatnonzero((ids < 0) | (ids >= vocab_size))
    yield "its length is out of range", np.flatnonzero((lengths < shortest) | (lengths > longest))
    yield "an id is outside the vocabulary", np.searchsorted(examples.token_offsets, outside, side="right") - 1
    yield "a label is outside the vocabulary", mask_rows[(labels < 0) | (labels >= vocab_size)]
    yield "a masked position is outside it", mask_rows[(positions < 0) | (positions >= lengths[mask_rows])]
    if examples.next_sentence_labels is not None:
        yield "its sentence label is not 0 or 1", np.flatnonzero(examples.next_sentence_labels >> 1)


def foreign_rules(examples: Examples, layout: Layout, vocab_size: int) -> _Rules:
    """Yield only the rules that training relies on, as `broken_rules` does.

    These are for other programs' records, which may mask nothing, or draw special tokens as replacements.
    """
    yield from _range_rules(examples, 1, layout.max_seq_length, vocab_size)
    if examples.segment_ids is not None:
        wrong = np.flatnonzero(examples.segment_ids >> 1)
        yield "a segment id is not 0 or 1", np.searchsorted(examples.token_offsets, wrong, side="right") - 1


def broken_rules(examples: Examples, layout: Layout, tokenizer: TokenizerInfo) -> _Rules:
    """Yield each rule for our own examples, with the rows that break it.

    The caller must stop at the first rule that is broken, because later ones rely on it.
    """
    yield from _range_rules(examples, 5 if layout.has_pairs else 3, layout.max_seq_length, tokenizer.vocab_size)
    if (positions := examples.position_ids) is None:
        yield from _recipe_rules(examples, layout, tokenizer)
        return
    token_rows = rows_of(examples.token_offsets)
    counts_on = (np.diff(positions, prepend=-1) == 1) & (np.diff(token_rows, prepend=-1) == 0)
    yield "its positions do not count from each document's start", token_rows[(positions != 0) & ~counts_on]
    documents = examples.documents()
    owners = token_rows[documents.token_offsets[:-1]]
    yield "a document is empty", owners[documents.lengths < 3]
    yield from ((rule, owners[found]) for rule, found in _recipe_rules(documents, layout, tokenizer))


def _recipe_rules(examples: Examples, layout: Layout, tokenizer: TokenizerInfo) -> _Rules:
    """Yield the rules for where masks and special tokens lie, in rows that each hold one document or one pair."""
    special = tokenizer.special_ids
    lengths, predictions = examples.lengths, np.diff(examples.mask_offsets)
    token_rows, mask_rows = rows_of(examples.token_offsets), rows_of(examples.mask_offsets)
    ids, labels = examples.input_ids, examples.masked_lm_ids
    firsts, lasts = examples.token_offsets[:-1], examples.token_offsets[1:] - 1

    yield "its masked positions do not ascend", mask_rows[1:][np.diff(examples.masked_indices) <= 0]
    yield "nothing is masked", np.flatnonzero((predictions == 0) & (not layout.masking.dynamic))
    yield "too much is masked", np.flatnonzero(predictions > budgets(layout)[lengths])
    is_special = np.isin(labels, [special.pad, special.cls, special.sep, special.mask])
    yield "a special token is a target", mask_rows[is_special]
    replaced = np.isin(ids[examples.masked_indices], [special.pad, special.cls, special.sep])
    yield "a target was replaced by a special token", mask_rows[replaced]

    original = examples.original_ids
    is_stray = (original == special.pad) | (original == special.mask)
    yield "it has padding, or a mask without a label", token_rows[is_stray]
    separators = original == special.sep
    misplaced = (original[firsts] != special.cls) | (np.add.reduceat(original == special.cls, firsts) != 1)
    misplaced |= ~separators[lasts] | separators[firsts + 1]
    misplaced[token_rows[1:][separators[1:] & separators[:-1]]] = True
    if layout.has_pairs:
        misplaced |= np.add.reduceat(separators, firsts) != 2
    form = "[CLS] A [SEP] B [SEP]" if layout.has_pairs else "[CLS] text [SEP]"
    yield f"it is not laid out as {form}", np.flatnonzero(misplaced)
    if examples.segment_ids is not None:
        expected_segments = (np.cumsum(separators) - separators) % 2
        yield "its segment ids do not follow its separators", token_rows[examples.segment_ids != expected_segments]
    if examples.token_boundary is not None:
        wrong = ~np.isin(examples.token_boundary, [0, 1]) | (separators & (examples.token_boundary == 0))
        yield "its word starts are wrong", token_rows[wrong]
