"""What each step of the graph does with a key and its values. Any of them may run twice, even at the same moment."""

import functools
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property

from pydantic import TypeAdapter

from maskmill import __version__
from maskmill.data.manifest import TOKENIZER_FOLDER
from maskmill.data.unfinished import PLAN, Receipt
from maskmill.errors import InputError
from maskmill.events import Notice
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.advice import corpus_warnings
from maskmill_pipeline.corpus.files import Input, WorkUnit
from maskmill_pipeline.stages import exchange, reporting
from maskmill_pipeline.stages.build import build_shards
from maskmill_pipeline.stages.commit import commit, store_plan
from maskmill_pipeline.stages.plan import DatasetPlan, PlacedChunk, make_plan, place_chunks
from maskmill_pipeline.stages.preparation import INPUTS, SPLITS, Preparation
from maskmill_pipeline.stages.scan import read_census, scan
from maskmill_pipeline.tokenizing.documents import DocumentTokenizer

_ALL = 0  # The key under which a stage's outputs meet, so that the next one waits for all of them.


class _Stored:
    """What a worker reads once for a job."""

    def __init__(self, job: Preparation) -> None:
        self._job, self._threads = job, threading.local()
        if job.version != __version__:
            raise InputError(f"A worker has maskmill {__version__}, and this command {job.version}. Install the same.")
        if not job.scratch.exists(SPLITS):
            raise InputError(f"A worker does not see {job.out}. Use a bucket, or a disk that all workers have.")

    @cached_property
    def splits(self) -> list[WorkUnit]:
        return TypeAdapter(list[WorkUnit]).validate_json(self._job.scratch.read(SPLITS))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(str(self._job.scratch / TOKENIZER_FOLDER))

    @cached_property
    def plan(self) -> DatasetPlan:
        return DatasetPlan.model_validate_json(self._job.work.read(PLAN))

    def encoder(self) -> DocumentTokenizer:
        own = vars(self._threads)
        if "encoder" not in own:
            job = self._job
            own["encoder"] = DocumentTokenizer(self.tokenizer, job.spec, job.line_policy, job.coding.has_marks)
        encoder: DocumentTokenizer = own["encoder"]
        return encoder

    def drop_encoders(self) -> None:
        self._threads = threading.local()


_latest: dict[str, _Stored] = {}


def _stored(job: Preparation) -> _Stored:
    if not (stored := _latest.get(job.id)):
        _latest.clear()
        stored = _latest[job.id] = _Stored(job)
    return stored


def scan_unit(job: Preparation, number: int, _: object) -> Iterator[tuple[int, None]]:
    if number < job.splits:
        advance = functools.partial(reporting.advance, job, "Reading", job.input_bytes, "bytes")
        advance(0)
        scan(job, number, _stored(job).splits[number], advance)
    yield _ALL, None


def plan_dataset(job: Preparation, *_: object) -> Iterator[tuple[int, PlacedChunk]]:
    census = read_census(job)
    plan = make_plan(job, TypeAdapter(list[Input]).validate_json(job.scratch.read(INPUTS)), census)
    store_plan(job, plan)
    for warning in () if job.spec.is_distributed else corpus_warnings(job.spec, plan):
        reporting.send(Notice(warning, warning=True))
    yield from enumerate(place_chunks(job, census))


def _tokenized(job: Preparation, amount: int) -> None:
    reporting.advance(job, "Tokenizing", sum(source.bytes for source in _stored(job).plan.sources), "bytes", amount)


def spill_chunk(job: Preparation, _: int, chunks: Iterable[PlacedChunk]) -> Iterator[tuple[int, None]]:
    stored, placed = _stored(job), next(iter(chunks))
    _tokenized(job, 0)
    try:
        if not exchange.is_spilled(job, placed.chunk.name):
            exchange.write_spill(job, placed.chunk.name, exchange.tokenize(job, stored.plan, placed, stored.encoder()))
    except FileNotFoundError:
        if not exchange.is_spilled(job, placed.chunk.name):  # Else a twin of ours has done it meanwhile.
            raise
    job.scratch.remove(placed.chunk.name)  # The spills and the shards need the room.
    _tokenized(job, placed.chunk.bytes)
    yield _ALL, None


def shuffle_chunk(job: Preparation, number: int, chunks: Iterable[PlacedChunk]) -> Iterator[tuple[int, bytes]]:
    stored, placed = _stored(job), next(iter(chunks))
    _tokenized(job, 0)
    if number == 0:  # Also the buckets that get nothing, so that Build can say what is wrong with them.
        yield from ((bucket, b"") for bucket in range(stored.plan.bucket_count))
    yield from exchange.tokenize(job, stored.plan, placed, stored.encoder()).by_bucket()
    _tokenized(job, placed.chunk.bytes)


def list_buckets(job: Preparation, *_: object) -> Iterator[tuple[int, None]]:
    yield from ((bucket, None) for bucket in range(_stored(job).plan.bucket_count))


def build_bucket(job: Preparation, number: int, blocks: Iterable[bytes]) -> Iterator[tuple[int, Receipt]]:
    (stored := _stored(job)).drop_encoders()
    plan = stored.plan
    total = sum(len(split.shards) for split in plan.splits.values())
    reporting.advance(job, "Building", total, "shards", 0)

    def bucket() -> exchange.Bucket:
        return exchange.open_bucket(job.coding, exchange.read_spills(job, plan, number) if job.spec.spills else blocks)

    for receipt in build_shards(job, plan, stored.tokenizer, number, bucket):
        reporting.advance(job, "Building", total, "shards", 1)
        yield _ALL, receipt


def commit_dataset(job: Preparation, _: int, receipts: Iterable[Receipt]) -> Iterator[tuple[int, None]]:
    commit(job, _stored(job).plan, receipts)
    yield _ALL, None
