"""Plan: decide all that follows from Scan's counts, before any example is built."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from maskmill.corpus.faults import Losses
from maskmill.data.examples import COLUMNS, MASK_COLUMNS
from maskmill.data.manifest import Layout, Masking, Source
from maskmill.data.shards import BLOCK_TOKENS, FORMATS
from maskmill.data.unfinished import Outline, PlannedSplit
from maskmill.phrases import Phrase
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.info import TokenizerInfo
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.corpus.text.pieces import PIECE_BYTES
from maskmill_pipeline.stages.fitness import require_fit
from maskmill_pipeline.stages.held_out import HeldOut, LowestHashes, choose_held_out, named_records
from maskmill_pipeline.stages.scan import Census, Chunk, Tally
from maskmill_pipeline.tokenizing.documents import Coding, LinePolicy

# Unless --shard-size is given, aim at this many buckets, within these sizes.
_USUAL_BUCKETS = 64
_SMALLEST_BUCKET, _LARGEST_BUCKET = 2 << 20, 64 << 20
_FEWEST_PIECES = 32  # On average, so that in practice no bucket is left without two documents.


@dataclass(frozen=True)
class PlanSettings:
    examples: ExampleSettings
    tokenizer: TokenizerInfo
    coding: Coding
    lines: LinePolicy
    algorithm_version: int
    max_skipped: float


class DatasetPlan(Outline):
    """What `plan.json` holds: a follower's outline of the dataset, and what the later stages need beyond it."""

    held_out_below: int
    chunks: list[str]

    def buckets(self, split: str) -> range:
        held_out = self.splits["eval"].buckets if "eval" in self.splits else 0
        return range(held_out) if split == "eval" else range(held_out, held_out + self.splits["train"].buckets)

    @property
    def bucket_count(self) -> int:
        return self.buckets("train").stop

    @property
    def shard_count(self) -> int:
        return sum(len(split.shards) for split in self.splits.values())


@dataclass(frozen=True)
class PlacedChunk:
    chunk: Chunk
    split: str
    first_piece: int  # Pieces are numbered through the whole corpus, which no unit size changes.


def content_settings(spec: ExampleSettings) -> dict[str, Any]:
    """Return the settings that decide a dataset's content, as its manifest stores them."""
    settings = spec.model_dump(mode="json", include=set(ExampleSettings.model_fields))
    # Left out while unused, so that datasets that are older than these keep their fingerprints.
    for name in ("eval_mask_prob", "reverse_complement", "repeat_weight", "eval_records"):
        if settings[name] == ExampleSettings.model_fields[name].default and not spec.traits.tiles_kmers:
            del settings[name]
    return {**settings, "max_predictions": spec.prediction_cap}


def make_plan(settings: PlanSettings, inputs: Sequence[Input], census: Census) -> DatasetPlan:
    """Refuse a corpus that is unfit, and else choose its held-out documents, its buckets and its shards."""
    spec = settings.examples
    names = {split: [item.name for item in inputs if item.split == split] for split in ("train", "eval")}
    by_source, skipped = [Tally() for _ in inputs], [Counter[str]() for _ in inputs]
    losses = [Losses() for _ in inputs]
    for scanned in census.units:
        losses[scanned.source].add(scanned.losses)
        by_source[scanned.source] += scanned.tally
        skipped[scanned.source] += scanned.skipped
    for item, own in zip(inputs, losses, strict=True):
        own.require_few(item.name, settings.max_skipped)
    train, given = sum(by_source[: len(names["train"])], Tally()), sum(by_source[len(names["train"]) :], Tally())
    documents = census.lowest["train"].one_copy_each()
    require_fit(names["train"], spec.traits, train, documents.distinct)

    held_out, notes = HeldOut(), []
    if names["eval"]:
        require_fit(names["eval"], spec.traits, given, census.lowest["eval"].distinct)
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

    splits = (
        {"eval": _plan_split(settings, "eval", evaluated, 1, _largest_bucket(spec) // 4)} if evaluated.bytes else {}
    )
    usual_size = min(max(train.weight // _USUAL_BUCKETS, _smallest_bucket(spec)), _largest_bucket(spec))
    kept = _without_copies(train, documents) if spec.dedup else train
    trained = Tally(pieces=kept.pieces - held_out.documents, bytes=train.bytes - held_out.bytes)
    splits["train"] = _plan_split(settings, "train", trained, spec.dupe_factor, usual_size)

    stored = content_settings(spec)
    version = _oldest_alike_version(settings, train + given)
    content = json.dumps([version, stored, settings.tokenizer.sha256, train.digest, given.digest], sort_keys=True)
    return DatasetPlan(
        algorithm_version=settings.algorithm_version,
        fingerprint=hashlib.sha256(content.encode()).hexdigest(),
        spec=stored,
        tokenizer=settings.tokenizer,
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
        chunks=[chunk.name for scanned in census.units for chunk in scanned.chunks],
    )


def _oldest_alike_version(settings: PlanSettings, text: Tally) -> int:
    """Return the first algorithm that makes these examples of this text, so that their fingerprint stays the same."""
    policy = settings.lines
    is_as_at_first = policy.whole_documents == settings.examples.traits.is_packed and not policy.as_spaces
    return 1 if is_as_at_first or text.lines == text.documents else 2


def place_chunks(inputs: Sequence[Input], census: Census) -> Iterator[PlacedChunk]:
    first_piece = 0
    for scanned in census.units:
        for chunk in scanned.chunks:
            yield PlacedChunk(chunk, inputs[scanned.source].split, first_piece)
            first_piece += chunk.pieces


def layout_of(spec: ExampleSettings, tokenizer: TokenizerInfo, coding: Coding, split: str) -> Layout:
    """Return the columns and the masking of a split's shards."""
    dynamic = spec.masking == "dynamic" and split == "train"
    stored = {
        "input_ids": True,
        "token_boundary": spec.traits.stores_word_starts or (dynamic and coding.has_marks and spec.traits.is_text),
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
            span=spec.mask_span or (tokenizer.kmer_size if spec.traits.overlaps_kmers else None),
            dynamic=dynamic,
            reverse_complement=spec.reverse_complement and split == "train",
            repeat_weight=spec.repeat_weight,
        ),
    )


def _smallest_bucket(spec: ExampleSettings) -> int:
    """Return the least text for a bucket. Packing leaves one of its rows part empty, so it needs some hundreds."""
    return max(_SMALLEST_BUCKET, 2048 * spec.max_seq_length) if spec.traits.is_packed else _SMALLEST_BUCKET


def _largest_bucket(spec: ExampleSettings) -> int:
    return _LARGEST_BUCKET if spec.traits.is_text else _LARGEST_BUCKET // 4  # A base or a residue is a token.


def _fewest_pieces(documents: int, size: int) -> int:
    return max(documents, size // (2 * PIECE_BYTES))


def _without_copies(text: Tally, documents: LowestHashes) -> Tally:
    """Estimate the pieces left without copies. The bytes stay, as the sample may miss one huge document."""
    distinct = documents.one_copy_each().lowest(documents.distinct)
    return Tally(pieces=min(text.pieces, _fewest_pieces(distinct.documents, distinct.bytes)), bytes=text.bytes)


def _too_small(spec: ExampleSettings, distinct: int, text: Tally) -> str:
    is_long = text.longest_document > 20 * PIECE_BYTES and not spec.split_by
    fix = Phrase("Use {documents}", documents="piece") if is_long else "Add text"
    unit = Phrase("value(s) of {split_by}", split_by=spec.split_by) if spec.split_by else "distinct document(s)"
    cause = Phrase("The corpus is too small for a held-out split ({} {}).", distinct, unit)
    return Phrase("{} {}, or give {eval_input} or another {eval_fraction}.", cause, fix)


def _plan_split(settings: PlanSettings, name: str, text: Tally, passes: int, usual_size: int) -> PlannedSplit:
    buckets = max(
        1, min(-(-text.weight // (settings.examples.shard_size or usual_size)), text.pieces // _FEWEST_PIECES)
    )
    count = buckets * passes
    return PlannedSplit(
        **layout_of(settings.examples, settings.tokenizer, settings.coding, name).model_dump(),
        buckets=buckets,
        shards=[f"{name}/part-{index:05}-of-{count:05}.{settings.examples.format}" for index in range(count)],
    )
