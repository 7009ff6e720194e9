"""The Beam graph. Each stage only wires up a plain function; elements are references, except in a shuffle."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from pydantic import TypeAdapter

from maskmill.events import Notice
from maskmill.manifest import TOKENIZER_FOLDER
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_files import load_tokenizer
from maskmill_pipeline import exchange, reporting
from maskmill_pipeline.advice import corpus_warnings
from maskmill_pipeline.build import Receipt, build_shards
from maskmill_pipeline.commit import commit, store_plan
from maskmill_pipeline.corpus.files import Input, InputSplit, divide
from maskmill_pipeline.job import INPUTS, TEXT, Job
from maskmill_pipeline.plan import PlacedChunk, Plan, make_plan, place_chunks
from maskmill_pipeline.scan import Census, scan
from maskmill_pipeline.tokenizing import Encoder, make_encoder


def build_graph(pipeline: beam.Pipeline, job: Job) -> None:
    census = (
        pipeline
        | "Start" >> beam.Create([None])
        | "Divide" >> _stage(_divide, job)
        | "SpreadSplits" >> _spread()
        | "Scan" >> _stage(_scan, job)
        | "Count" >> beam.CombineGlobally(Census.merge)
    )
    plan = beam.pvalue.AsSingleton(census | "Plan" >> _stage(_plan, job))
    tokenized = (
        census
        | "ListChunks" >> _stage(_list_chunks, job)
        | "SpreadChunks" >> _spread()
        | "Tokenize" >> beam.ParDo(_Tokenize(), job, plan)
    )
    if job.spec.exchange == "spill":
        tokenized = (
            tokenized
            | "AwaitSpills" >> beam.combiners.Count.Globally()
            | "ListBuckets" >> _stage(_list_buckets, job, plan)
        )
    _ = (
        tokenized
        | "Exchange" >> beam.GroupByKey()
        | "BuildAndWrite" >> _stage(_build, job, plan)
        | "CollectReceipts" >> beam.combiners.ToList()
        | "Commit" >> _stage(_commit, job, plan)
    )


def _stage(function: Callable[..., Iterator[Any]], *arguments: Any) -> beam.PTransform:
    return beam.FlatMap(_watched, function, *arguments)


def _watched(element: Any, function: Callable[..., Iterator[Any]], *arguments: Any) -> Iterator[Any]:
    with reporting.watch():
        yield from function(element, *arguments)


def _spread() -> beam.PTransform:
    """Deal numbered items to the workers, in order. Without it, a list made on one worker would stay there."""
    return beam.GroupByKey() | beam.MapTuple(lambda number, items: (number, next(iter(items))))


@functools.lru_cache(maxsize=1)
def _cached_tokenizer(folder: str, digest: str) -> Tokenizer:
    return load_tokenizer(folder)


def _tokenizer(job: Job) -> Tokenizer:
    return _cached_tokenizer(str(job.work / TOKENIZER_FOLDER), job.tokenizer.sha256)


def _inputs(job: Job) -> list[Input]:
    return TypeAdapter(list[Input]).validate_json(job.work.read(INPUTS))


def _divide(_: None, job: Job) -> Iterator[tuple[int, InputSplit]]:
    reporting.begin("Reading", job.input_bytes, "bytes")
    yield from enumerate(divide(_inputs(job), job.reader().is_divisible, job.split_size))


def _scan(item: tuple[int, InputSplit], job: Job) -> Iterator[Census]:
    reporting.advance("Reading", 0)
    yield scan(job, *item, functools.partial(reporting.advance, "Reading"))


def _plan(census: Census, job: Job) -> Iterator[Plan]:
    plan = make_plan(job, _inputs(job), census)
    store_plan(job, plan)
    for warning in corpus_warnings(job.spec, plan):
        reporting.send(Notice(warning, warning=True))
    reporting.begin("Tokenizing", sum(source.bytes for source in plan.sources), "bytes")
    reporting.begin("Building", sum(len(split.shards) for split in plan.splits.values()), "shards")
    yield plan


def _list_chunks(census: Census, job: Job) -> Iterator[tuple[int, PlacedChunk]]:
    yield from enumerate(place_chunks(job, census))


class _Tokenize(beam.DoFn):  # type: ignore[misc]
    """Yields (bucket, block) for Beam's shuffle, or spills the blocks and yields only that it is done."""

    _encoder: Encoder | None = None

    def process(self, item: tuple[int, PlacedChunk], job: Job, plan: Plan) -> Iterator[Any]:
        placed = item[1]
        with reporting.watch():
            reporting.advance("Tokenizing", 0)
            if job.spec.exchange == "spill":
                if not exchange.is_spilled(job, placed.chunk.name):
                    exchange.write_spill(job, placed.chunk.name, self._blocks(job, plan, placed))
                yield None
            else:
                # Also the buckets that get nothing, so that Build can say what is wrong with them.
                yield from ((bucket, b"") for bucket in range(plan.bucket_count) if placed.first_piece == 0)
                yield from self._blocks(job, plan, placed).by_bucket()
            reporting.advance("Tokenizing", placed.chunk.bytes)

    def _blocks(self, job: Job, plan: Plan, placed: PlacedChunk) -> exchange.Blocks:
        self._encoder = self._encoder or make_encoder(_tokenizer(job), job.coding.has_marks, job.spec.is_packed)
        return exchange.tokenize(job, plan, placed, self._encoder)


def _list_buckets(_: int, job: Job, plan: Plan) -> Iterator[tuple[int, None]]:
    job.work.remove(TEXT)  # It is all in the spills now, and the shards need the room.
    yield from ((bucket, None) for bucket in range(plan.bucket_count))


def _build(item: tuple[int, Iterable[bytes]], job: Job, plan: Plan) -> Iterator[Receipt]:
    number, blocks = item
    reporting.advance("Building", 0)

    def bucket() -> exchange.Bucket:
        stored = exchange.read_spills(job, plan, number) if job.spec.exchange == "spill" else blocks
        return exchange.open_bucket(job.coding, stored)

    for receipt in build_shards(job, plan, _tokenizer(job), number, bucket):
        reporting.advance("Building", 1)
        yield receipt


def _commit(receipts: list[Receipt], job: Job, plan: Plan) -> Iterator[str]:
    commit(job, plan, receipts)
    yield plan.fingerprint
