"""The plan: all that is decided from Scan's counts, before any example is built."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from maskmill.errors import InputError
from maskmill.manifest import Description, Layout, Masking, Source
from maskmill.shards import BLOCK_TOKENS, FORMATS
from maskmill.specs.data import PrepareSpec
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.corpus.pieces import PIECE_BYTES
from maskmill_pipeline.held_out import FEWEST_DOCUMENTS, HeldOut, LowestHashes, choose_held_out
from maskmill_pipeline.job import ALGORITHM_VERSION, Job
from maskmill_pipeline.output import content_settings
from maskmill_pipeline.scan import Census, Chunk, Tally

# Unless --shard-size is given, aim at this many buckets, within these sizes.
_USUAL_BUCKETS = 64
_SMALLEST_BUCKET, _LARGEST_BUCKET = 2 << 20, 64 << 20
_FEWEST_PIECES = 32  # On average, so that in practice no bucket is left without two documents.


class PlannedSplit(Layout):
    buckets: int
    shards: list[str]  # Shard `i` is built from bucket `i % buckets`.


class Plan(Description):
    splits: dict[str, PlannedSplit]  # Held-out first, which is also how buckets are numbered.
    held_out_below: int
    chunks: list[str]

    def buckets(self, split: str) -> range:
        held_out = self.splits["eval"].buckets if "eval" in self.splits else 0
        return range(held_out) if split == "eval" else range(held_out, held_out + self.splits["train"].buckets)

    @property
    def bucket_count(self) -> int:
        return self.buckets("train").stop


@dataclass(frozen=True)
class PlacedChunk:
    chunk: Chunk
    split: str
    first_piece: int  # Pieces are numbered through the whole corpus, which no split size changes.


def make_plan(job: Job, inputs: Sequence[Input], census: Census) -> Plan:
    spec = job.spec
    by_source = [Tally() for _ in inputs]
    for scanned in census.in_order():
        by_source[scanned.source] += scanned.tally
    train, given = sum(by_source[: len(spec.inputs)], Tally()), sum(by_source[len(spec.inputs) :], Tally())
    _require_documents(spec.inputs, census.lowest.get("train", LowestHashes()))

    notes = []
    held_out = HeldOut()
    if spec.eval_input:
        _require_documents(spec.eval_input, census.lowest.get("eval", LowestHashes()))
    else:
        held_out = choose_held_out(census.lowest["train"], spec.eval_fraction)
        given = Tally(pieces=max(held_out.documents, held_out.bytes // (2 * PIECE_BYTES)), bytes=held_out.bytes)
        if not held_out.documents and spec.eval_fraction != 0:
            notes.append(
                f"The corpus is too small for a held-out split ({census.lowest['train'].distinct_documents} distinct "
                "documents). Add text, or give --eval-input or a larger --eval-fraction."
            )

    splits = {"eval": _plan_split(spec, "eval", given, 1, _LARGEST_BUCKET // 4)} if given.bytes else {}
    usual_size = min(max(train.weight // _USUAL_BUCKETS, _SMALLEST_BUCKET), _LARGEST_BUCKET)
    trained = Tally(pieces=train.pieces - held_out.documents, bytes=train.bytes - held_out.bytes)
    splits["train"] = _plan_split(spec, "train", trained, spec.dupe_factor, usual_size)

    settings = content_settings(spec)
    text = [train.digest, given.digest]
    content = json.dumps([ALGORITHM_VERSION, settings, job.tokenizer.sha256, text], sort_keys=True)
    return Plan(
        fingerprint=hashlib.sha256(content.encode()).hexdigest(),
        spec=settings,
        tokenizer=job.tokenizer,
        sources=[
            Source(
                name=item.name,
                split=item.split,
                files=len(item.files),
                documents=tally.documents,
                lines=tally.lines,
                bytes=tally.bytes,
                skipped={},
            )
            for item, tally in zip(inputs, by_source, strict=True)
        ],
        duplicate_share=0,
        notes=notes,
        splits=splits,
        held_out_below=held_out.below,
        chunks=[chunk.name for scanned in census.in_order() for chunk in scanned.chunks],
    )


def place_chunks(job: Job, census: Census) -> Iterator[PlacedChunk]:
    first_piece = 0
    for scanned in census.in_order():
        for chunk in scanned.chunks:
            yield PlacedChunk(chunk, job.split_of(scanned.source), first_piece)
            first_piece += chunk.pieces


def _require_documents(names: Sequence[str], lowest: LowestHashes) -> None:
    if lowest.distinct_documents == 0:
        raise InputError(f"{', '.join(names)}: the corpus is empty. Name files that hold text.")
    if lowest.distinct_documents < FEWEST_DOCUMENTS:
        raise InputError(
            f"{', '.join(names)}: there is only one distinct document, and a sentence pair needs a random segment "
            "from another. Put a blank line between documents, or say where they end with --documents."
        )


def _plan_split(spec: PrepareSpec, name: str, text: Tally, passes: int, usual_size: int) -> PlannedSplit:
    buckets = max(1, min(-(-text.weight // (spec.shard_size or usual_size)), text.pieces // _FEWEST_PIECES))
    count = buckets * passes
    return PlannedSplit(
        format=spec.format,
        features=FORMATS[spec.format].features(
            ["input_ids", "segment_ids", "masked_lm_positions", "masked_lm_ids", "next_sentence_labels"]
        ),
        max_seq_length=spec.max_seq_length,
        max_predictions=spec.prediction_cap,
        block_rows=BLOCK_TOKENS // spec.max_seq_length,
        masking=Masking(probability=spec.mask_prob, whole_word=spec.whole_word),
        buckets=buckets,
        shards=[f"{name}/part-{index:05}-of-{count:05}.{spec.format}" for index in range(count)],
    )
