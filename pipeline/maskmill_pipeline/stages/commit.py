"""The two moments at which the output folder changes as a whole: storing the plan, and writing the manifest."""

import contextlib
from collections.abc import Iterable

from maskmill.data.manifest import ALGORITHM_VERSION, MANIFEST, TOKENIZER_FOLDER, Manifest, TextCounts
from maskmill.data.unfinished import PLAN, Receipt
from maskmill.errors import InputError
from maskmill_pipeline.stages.output import remove_shards
from maskmill_pipeline.stages.plan import DatasetPlan
from maskmill_pipeline.stages.preparation import Preparation
from maskmill_pipeline.stages.reporting import AlreadyPreparedError


def store_plan(job: Preparation, plan: DatasetPlan) -> None:
    """An earlier dataset is given up only here, after Scan has accepted the new corpus."""
    if job.existing_fingerprint == plan.fingerprint and not job.repairs:
        raise AlreadyPreparedError
    if job.existing_fingerprint not in (None, plan.fingerprint):
        is_older = Manifest.read(job.out).algorithm_version < ALGORITHM_VERSION
        cause = "other text, or by an earlier maskmill that read it otherwise" if is_older else "other text"
        raise InputError(f"{job.out} holds a dataset made from {cause}. Choose another --out, or pass --overwrite.")
    with contextlib.suppress(FileNotFoundError):
        if job.work.read(PLAN) == plan.to_json():  # A late second run of this step must not undo the manifest.
            return
    job.out.remove(MANIFEST)
    for name in (job.scratch / TOKENIZER_FOLDER).names():
        (job.out / TOKENIZER_FOLDER).put(name, (job.scratch / TOKENIZER_FOLDER).read(name))
    job.work.put(PLAN, plan.to_json())  # Last: a follower starts on it.


def commit(job: Preparation, plan: DatasetPlan, receipts: Iterable[Receipt]) -> None:
    """The manifest is made from what the pipeline passed on, never from a listing of the folder."""
    by_path = {receipt.shard.path: receipt for receipt in receipts}
    shards, text = {}, {}
    for name, planned in plan.splits.items():
        ordered = [by_path[path] for path in planned.shards]
        first_pass = [receipt.text for receipt in ordered[: planned.buckets]]
        shards[name] = [receipt.shard for receipt in ordered]
        text[name] = TextCounts(
            documents=sum(counts.documents for counts in first_pass),
            sentences=sum(counts.sentences for counts in first_pass),
            tokens=sum(counts.tokens for counts in first_pass),
            unknown_tokens=sum(counts.unknown_tokens for counts in first_pass),
            truncated_tokens=sum(receipt.text.truncated_tokens for receipt in ordered),
        )
    remove_shards(job.out, keep=by_path)
    for folder in (job.out, job.out / TOKENIZER_FOLDER):
        folder.remove_partials()
    job.out.put(MANIFEST, plan.as_manifest(shards, text).to_json())
