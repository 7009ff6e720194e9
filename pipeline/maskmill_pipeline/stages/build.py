"""Build and Write: a bucket becomes its shards, each followed by a receipt."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from maskmill.data.manifest import TextCounts
from maskmill.data.shards import FORMATS, write_shard
from maskmill.data.unfinished import Receipt, receipt_name
from maskmill.errors import InputError
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill.phrases import Phrase
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.recipes import Cutter, ExampleMaker
from maskmill_pipeline.recipes.bucket import Bucket
from maskmill_pipeline.stages.folders import Folders
from maskmill_pipeline.stages.plan import DatasetPlan
from maskmill_pipeline.tokenizing.documents import Coding


def build_shards(
    settings: ExampleSettings,
    coding: Coding,
    folders: Folders,
    plan: DatasetPlan,
    tokenizer: Tokenizer,
    number: int,
    open_bucket: Callable[[], Bucket],
) -> Iterator[Receipt]:
    """Write a bucket's shards and yield their receipts. Finished shards are kept, so it may not be read at all."""
    name = "eval" if number in plan.buckets("eval") else "train"
    split, index = plan.splits[name], number - plan.buckets(name).start
    missing = []
    for shard_index in range(index, len(split.shards), split.buckets):
        if kept := _finished(folders, plan, split.format, split.shards[shard_index]):
            yield kept
        else:
            missing.append(shard_index)
    if not missing:
        return
    _require_enough_text(name, bucket := open_bucket(), settings)
    maker = ExampleMaker(bucket, settings, tokenizer, split)
    unknown = bucket.count_of(tokenizer.special_ids.unk, coding)

    for shard_index in missing:
        key = draws.stream(settings.seed, name, shard_index)
        if name == "eval" and settings.eval_examples:
            quota = len(range(index, settings.eval_examples, split.buckets))
            table, truncated = _evenly_from_all_passes(maker.cutter, settings, key, quota)
        else:
            table, truncated = maker.cutter.draw(draws.stream(key, "pairs"))
        blocks = maker.shuffled_blocks(table, key)
        receipt = Receipt(
            fingerprint=plan.fingerprint,
            shard=write_shard(folders.out, split.shards[shard_index], split, tokenizer.vocab_size, blocks),
            text=TextCounts(
                documents=bucket.documents,
                sentences=len(bucket.line_offsets) - 1,
                tokens=len(bucket.tokens),
                unknown_tokens=unknown,
                truncated_tokens=truncated,
            ),
        )
        folders.work.put(receipt_name(receipt.shard.path), receipt.to_json())
        yield receipt


def _finished(folders: Folders, plan: DatasetPlan, shard_format: str, path: str) -> Receipt | None:
    """Return the receipt of a shard that was written for this plan and is intact."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        receipt = Receipt.model_validate_json(folders.work.read(receipt_name(path)))
        has_index = all(map(folders.out.size, FORMATS[shard_format].side_files(path)))
        if receipt.fingerprint == plan.fingerprint and has_index and folders.out.sha256(path) == receipt.shard.sha256:
            return receipt
    return None


def _evenly_from_all_passes(
    cutter: Cutter, settings: ExampleSettings, key: np.uint64, quota: int
) -> tuple[Array, int]:
    """Draw MLPerf's evaluation set: of the E examples of all passes, number floor(i * E / quota) for each i."""
    tables, dropped = zip(
        *(cutter.draw(draws.stream(key, "pairs", n)) for n in range(settings.dupe_factor)), strict=True
    )
    table = np.concatenate(tables)
    quota = min(quota, len(table))
    return table[np.arange(quota) * len(table) // max(quota, 1)], sum(dropped) * quota // len(table)


def _require_enough_text(split: str, bucket: Bucket, settings: ExampleSettings) -> None:
    if len(bucket.hashes) and (bucket.hashes[0] != bucket.hashes[-1] or not settings.traits.has_pairs):
        return
    fix = Phrase("Give other {eval_input}, or another {eval_fraction}") if split == "eval" else "Check the input"
    if not len(bucket.hashes):
        raise InputError(f"The text for a shard of the {split} split gives no tokens with this tokenizer.", fix + ".")
    raise InputError(
        f"Nearly all text of the {split} split is one document or its copies, and a sentence pair needs a random "
        "segment from another.",
        Phrase("{}, or use {documents} or {recipe}.", fix, documents="piece", recipe="roberta"),
    )
