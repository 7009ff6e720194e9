"""The plan: all that is decided from Scan's counts, before any example is built."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from maskmill.data.examples import COLUMNS, MASK_COLUMNS
from maskmill.data.manifest import Layout, Masking, Source
from maskmill.data.shards import BLOCK_TOKENS, FORMATS
from maskmill.data.unfinished import Outline, PlannedSplit
from maskmill.specs.data import PrepareSpec
from maskmill.tokenizer.info import TokenizerInfo
from maskmill_pipeline.corpus.faults import Losses
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.corpus.text.pieces import PIECE_BYTES
from maskmill_pipeline.stages.fitness import require_fit
from maskmill_pipeline.stages.held_out import HeldOut, LowestHashes, choose_held_out, named_records
from maskmill_pipeline.stages.output import content_settings
from maskmill_pipeline.stages.preparation import Coding, Preparation
from maskmill_pipeline.stages.scan import Census, Chunk, Tally

# Unless --shard-size is given, aim at this many buckets, within these sizes.
_USUAL_BUCKETS = 64
_SMALLEST_BUCKET, _LARGEST_BUCKET = 2 << 20, 64 << 20
_FEWEST_PIECES = 32  # On average, so that in practice no bucket is left without two documents.


class DatasetPlan(Outline):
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


def make_plan(job: Preparation, inputs: Sequence[Input], census: Census) -> DatasetPlan:
    spec = job.spec
    by_source, skipped = [Tally() for _ in inputs], [Counter[str]() for _ in inputs]
    losses = [Losses() for _ in inputs]
    for scanned in census.splits:
        losses[scanned.source].add(scanned.losses)
        by_source[scanned.source] += scanned.tally
        skipped[scanned.source] += scanned.skipped
    for item, own in zip(inputs, losses, strict=True):
        own.require_few(item.name, spec.max_skipped)
    train, given = sum(by_source[: len(spec.inputs)], Tally()), sum(by_source[len(spec.inputs) :], Tally())
    documents = census.lowest["train"].one_copy_each()
    require_fit(spec.inputs, spec, train, documents.distinct)

    held_out, notes = HeldOut(), []
    if spec.eval_input:
        require_fit(spec.eval_input, spec, given, census.lowest["eval"].distinct)
        evaluated = _without_copies(given, census.lowest["eval"]) if spec.dedup else given
    else:
        sample = census.lowest["groups"] if spec.is_grouped else documents
        if spec.eval_records:
            held_out = named_records(sample, spec.eval_records)
        else:
            held_out = choose_held_out(sample, spec.eval_fraction, grouped=spec.is_grouped)
        distinct = held_out.documents * (documents.distinct / train.documents if spec.is_grouped else 1)
        evaluated = Tally(pieces=_fewest_pieces(int(distinct), held_out.bytes), bytes=held_out.bytes)
        if not held_out.documents and spec.eval_fraction != 0:
            notes.append(_too_small(spec, sample.distinct, train))

    splits = {"eval": _plan_split(job, "eval", evaluated, 1, _largest_bucket(spec) // 4)} if evaluated.bytes else {}
    usual_size = min(max(train.weight // _USUAL_BUCKETS, _smallest_bucket(spec)), _largest_bucket(spec))
    kept = _without_copies(train, documents) if spec.dedup else train
    trained = Tally(pieces=kept.pieces - held_out.documents, bytes=train.bytes - held_out.bytes)
    splits["train"] = _plan_split(job, "train", trained, spec.dupe_factor, usual_size)

    settings = content_settings(spec)
    version = _oldest_alike_version(job, train + given)
    content = json.dumps([version, settings, job.tokenizer.sha256, train.digest, given.digest], sort_keys=True)
    return DatasetPlan(
        algorithm_version=job.algorithm_version,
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
                skipped=dict(sorted(counts.items())),
                read_as=list(item.choice.descriptions),
            )
            for item, tally, counts in zip(inputs, by_source, skipped, strict=True)
        ],
        duplicate_share=round(max(0, 1 - documents.distinct / train.documents), 2),
        notes=notes,
        splits=splits,
        held_out_below=held_out.below,
        chunks=[chunk.name for scanned in census.splits for chunk in scanned.chunks],
    )


def _oldest_alike_version(job: Preparation, text: Tally) -> int:
    """Return the first algorithm that makes these examples of this text, so that their fingerprint stays the same."""
    policy = job.line_policy
    is_as_at_first = policy.whole_documents == job.spec.traits.is_packed and not policy.as_spaces
    return 1 if is_as_at_first or text.lines == text.documents else 2


def place_chunks(job: Preparation, census: Census) -> Iterator[PlacedChunk]:
    first_piece = 0
    for scanned in census.splits:
        for chunk in scanned.chunks:
            yield PlacedChunk(chunk, job.split_of(scanned.source), first_piece)
            first_piece += chunk.pieces


def layout_of(spec: PrepareSpec, tokenizer: TokenizerInfo, coding: Coding, split: str) -> Layout:
    dynamic = spec.masking == "dynamic" and split == "train"
    stored = {
        "input_ids": True,
        "token_boundary": spec.recipe == "albert" or (dynamic and coding.has_marks and not spec.traits.is_dna),
        "position_ids": spec.traits.is_packed,
        "soft_masked": spec.repeat_weight != 1,
        **dict.fromkeys(MASK_COLUMNS, not dynamic),
        **dict.fromkeys(("segment_ids", "next_sentence_labels"), spec.traits.has_pairs),
    }
    return Layout(
        format=spec.format,
        features=FORMATS[spec.format].features([column for column in COLUMNS if stored.get(column)]),
        max_seq_length=spec.max_seq_length,
        max_predictions=spec.prediction_cap,
        block_rows=BLOCK_TOKENS // spec.max_seq_length,
        masking=Masking(
            probability=spec.mask_prob if split == "train" else spec.eval_mask_prob or spec.mask_prob,
            whole_word=spec.whole_word,
            ngram=spec.ngram,
            span=spec.mask_span or (tokenizer.kmer_size if spec.recipe == "dnabert" else None),
            dynamic=dynamic,
            reverse_complement=spec.reverse_complement and split == "train",
            repeat_weight=spec.repeat_weight,
        ),
    )


def _smallest_bucket(spec: PrepareSpec) -> int:
    """Packing leaves about one row of a bucket part empty, so a bucket must have some hundreds."""
    return max(_SMALLEST_BUCKET, 2048 * spec.max_seq_length * spec.traits.is_packed)


def _largest_bucket(spec: PrepareSpec) -> int:
    return _LARGEST_BUCKET // 4 if spec.traits.is_dna else _LARGEST_BUCKET  # Each byte of DNA is a token.


def _fewest_pieces(documents: int, size: int) -> int:
    return max(documents, size // (2 * PIECE_BYTES))


def _without_copies(text: Tally, documents: LowestHashes) -> Tally:
    """The bytes stay: the sample may miss one huge document, and memory must be planned for it."""
    distinct = documents.one_copy_each().lowest(documents.distinct)
    return Tally(pieces=min(text.pieces, _fewest_pieces(distinct.documents, distinct.bytes)), bytes=text.bytes)


def _too_small(spec: PrepareSpec, distinct: int, text: Tally) -> str:
    fix = "Use --documents piece" if text.longest_document > 20 * PIECE_BYTES and not spec.split_by else "Add text"
    unit = f"value(s) of --split-by {spec.split_by}" if spec.split_by else "distinct document(s)"
    return (
        f"The corpus is too small for a held-out split ({distinct} {unit}). {fix}, or give --eval-input or another "
        "--eval-fraction."
    )


def _plan_split(job: Preparation, name: str, text: Tally, passes: int, usual_size: int) -> PlannedSplit:
    buckets = max(1, min(-(-text.weight // (job.spec.shard_size or usual_size)), text.pieces // _FEWEST_PIECES))
    count = buckets * passes
    return PlannedSplit(
        **layout_of(job.spec, job.tokenizer, job.coding, name).model_dump(),
        buckets=buckets,
        shards=[f"{name}/part-{index:05}-of-{count:05}.{job.spec.format}" for index in range(count)],
    )
