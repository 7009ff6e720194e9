"""Build and Write: a bucket becomes its shards, each followed by a receipt."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from maskmill.data.manifest import TextCounts
from maskmill.data.shards import write_shard
from maskmill.data.shards.tfrecord import index_path
from maskmill.data.unfinished import Receipt, receipt_name
from maskmill.errors import InputError
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.recipes import Cutter, ExampleMaker
from maskmill_pipeline.stages.exchange import Bucket
from maskmill_pipeline.stages.plan import DatasetPlan
from maskmill_pipeline.stages.preparation import Preparation


def build_shards(
    job: Preparation, plan: DatasetPlan, tokenizer: Tokenizer, number: int, open_bucket: Callable[[], Bucket]
) -> Iterator[Receipt]:
    """Shards that an earlier attempt finished are kept. If that is all of them, the bucket is not even read."""
    name = "eval" if number in plan.buckets("eval") else "train"
    split, index = plan.splits[name], number - plan.buckets(name).start
    missing = []
    for shard_index in range(index, len(split.shards), split.buckets):
        if kept := _finished(job, plan, split.shards[shard_index]):
            yield kept
        else:
            missing.append(shard_index)
    if not missing:
        return
    _require_enough_text(name, bucket := open_bucket(), job.spec)
    maker = ExampleMaker(bucket, job.spec, tokenizer, split)
    unknown = bucket.count_of(tokenizer.special_ids.unk, job.coding)

    for shard_index in missing:
        key = draws.stream(job.spec.seed, name, shard_index)
        if name == "eval" and job.spec.eval_examples:
            quota = len(range(index, job.spec.eval_examples, split.buckets))
            table, truncated = _evenly_from_all_passes(maker.cutter, job.spec, key, quota)
        else:
            table, truncated = maker.cutter.draw(draws.stream(key, "pairs"))
        blocks = maker.shuffled_blocks(table, key)
        receipt = Receipt(
            fingerprint=plan.fingerprint,
            shard=write_shard(job.out, split.shards[shard_index], split, tokenizer.vocab_size, blocks),
            text=TextCounts(
                documents=bucket.documents,
                sentences=len(bucket.line_offsets) - 1,
                tokens=len(bucket.tokens),
                unknown_tokens=unknown,
                truncated_tokens=truncated,
            ),
        )
        job.work.put(receipt_name(receipt.shard.path), receipt.to_json())
        yield receipt


def _finished(job: Preparation, plan: DatasetPlan, path: str) -> Receipt | None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        receipt = Receipt.model_validate_json(job.work.read(receipt_name(path)))
        has_index = job.spec.format != "tfrecord" or job.out.size(index_path(path)) > 0
        if receipt.fingerprint == plan.fingerprint and has_index and job.out.sha256(path) == receipt.shard.sha256:
            return receipt
    return None


def _evenly_from_all_passes(
    cutter: Cutter, settings: ExampleSettings, key: np.uint64, quota: int
) -> tuple[Array, int]:
    """MLPerf's evaluation set: of the E examples of all passes, keep number floor(i * E / quota) for each i."""
    tables, dropped = zip(
        *(cutter.draw(draws.stream(key, "pairs", n)) for n in range(settings.dupe_factor)), strict=True
    )
    table = np.concatenate(tables)
    quota = min(quota, len(table))
    return table[np.arange(quota) * len(table) // max(quota, 1)], sum(dropped) * quota // len(table)


def _require_enough_text(split: str, bucket: Bucket, settings: ExampleSettings) -> None:
    if len(bucket.hashes) and (bucket.hashes[0] != bucket.hashes[-1] or not settings.traits.has_pairs):
        return
    fix = "Give other --eval-input, or another --eval-fraction" if split == "eval" else "Check the input"
    if not len(bucket.hashes):
        raise InputError(f"The text for a shard of the {split} split gives no tokens with this tokenizer. {fix}.")
    raise InputError(
        f"Nearly all text of the {split} split is one document or its copies, and a sentence pair needs a random "
        f"segment from another. {fix}, or use --documents piece or --recipe roberta."
    )
