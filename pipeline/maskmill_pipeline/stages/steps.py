"""The steps of the graph, in order. Each takes a key and its values, and hands one stage its own settings.

Any of them may run twice, even at the same moment.
"""

import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from maskmill.data.manifest import TOKENIZER_FOLDER
from maskmill.data.unfinished import PLAN, Receipt
from maskmill.events import BUILDING, Listener, Notice
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.advice import corpus_warnings
from maskmill_pipeline.corpus.files import INPUT_LIST, UNIT_LIST, WorkUnit
from maskmill_pipeline.recipes.bucket import Bucket
from maskmill_pipeline.stages import exchange
from maskmill_pipeline.stages.build import build_shards
from maskmill_pipeline.stages.carrying import Blocks, Carrier
from maskmill_pipeline.stages.commit import commit, store_plan
from maskmill_pipeline.stages.folders import INPUTS, UNITS
from maskmill_pipeline.stages.plan import DatasetPlan, PlacedChunk, make_plan, place_chunks
from maskmill_pipeline.stages.preparation import Preparation
from maskmill_pipeline.stages.reporting import Advance, reporting_reading, require_same_setup
from maskmill_pipeline.stages.scan import read_census, scan
from maskmill_pipeline.tokenizing.documents import DocumentTokenizer

_ALL = 0  # The key under which a step's outputs meet, so that the next one waits for all of them.


class _Stored:
    """What a worker reads from storage once for a preparation."""

    def __init__(self, preparation: Preparation) -> None:
        self._folders, self._settings, self._threads = preparation.folders, preparation.exchange, threading.local()
        self._is_text, self._spills = preparation.examples.traits.is_text, preparation.spills
        require_same_setup(self._folders, preparation.version)

    @cached_property
    def units(self) -> list[WorkUnit]:
        return UNIT_LIST.validate_json(self._folders.scratch.read(UNITS))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(str(self._folders.scratch / TOKENIZER_FOLDER))

    @cached_property
    def plan(self) -> DatasetPlan:
        return DatasetPlan.model_validate_json(self._folders.work.read(PLAN))

    @cached_property
    def carrier(self) -> Carrier:
        route = exchange.route_of(self.plan, self._settings.coding, self._is_text, self._folders.is_distributed)
        return exchange.carrier_of(self._folders, self.plan, route, self._spills)

    def tokenize(self, placed: PlacedChunk) -> Blocks:
        """Tokenize a chunk with this thread's own engine."""
        own, settings = vars(self._threads), self._settings
        if "documents" not in own:
            own["documents"] = DocumentTokenizer(self.tokenizer, settings.lines, settings.coding)
        return exchange.tokenize(settings, self._folders.scratch, self.plan, placed, own["documents"])

    @property
    def text_bytes(self) -> int:
        return sum(source.bytes for source in self.plan.sources)

    def tokenized(self, amount: int) -> Advance:
        return Advance("Tokenizing", amount, self.text_bytes, "bytes")

    def drop_engines(self) -> None:
        self._threads = threading.local()


_latest: dict[str, _Stored] = {}  # Beam unpickles a step's arguments again and again, so they cannot hold this.


def _stored(preparation: Preparation) -> _Stored:
    if not (stored := _latest.get(preparation.id)):
        _latest.clear()
        stored = _latest[preparation.id] = _Stored(preparation)
    return stored


def scan_unit(preparation: Preparation, send: Listener, number: int, _: object) -> Iterator[tuple[int, None]]:
    unit = _stored(preparation).units[number]
    with reporting_reading(send, preparation.input_bytes) as advance:
        scan(preparation.scan, preparation.folders.scratch, number, unit, preparation.unit_size, advance)
    yield _ALL, None


def plan_dataset(preparation: Preparation, send: Listener, *_: object) -> Iterator[tuple[int, PlacedChunk]]:
    scratch = preparation.folders.scratch
    census, inputs = read_census(scratch, preparation.units), INPUT_LIST.validate_json(scratch.read(INPUTS))
    plan = make_plan(preparation.plan, inputs, census)
    store_plan(preparation.folders, plan, preparation.existing_fingerprint, preparation.repairs)
    for warning in corpus_warnings(plan):
        send(Notice(warning, warning=True))
    yield from enumerate(place_chunks(inputs, census))


def spill_chunk(
    preparation: Preparation, send: Listener, number: int, chunks: Iterable[PlacedChunk]
) -> Iterator[tuple[int, bytes]]:
    stored, placed, scratch = _stored(preparation), next(iter(chunks)), preparation.folders.scratch
    send(stored.tokenized(0))
    try:  # The text is removed once it is spilled, and the spill once it is relayed.
        if scratch.exists(placed.chunk.name) and not scratch.exists(stored.carrier.sender_file(number)):
            stored.carrier.store(number, stored.tokenize(placed))
    except FileNotFoundError:
        if scratch.exists(placed.chunk.name):  # Else a second copy has just done it.
            raise
    scratch.remove(placed.chunk.name)  # The spills and the shards need the room.
    send(stored.tokenized(placed.chunk.bytes))
    yield from _naming_all(number, stored.carrier.route.relays or 1)


def relay_spills(preparation: Preparation, send: Listener, number: int, _: object) -> Iterator[tuple[int, bytes]]:
    stored = _stored(preparation)
    if stored.carrier.route.relays:
        yield from _relay(stored, send, number, [])
        stored.carrier.remove_relayed(number)
    yield from _naming_all(number, stored.plan.bucket_count)


def shuffle_to_relays(
    preparation: Preparation, send: Listener, number: int, chunks: Iterable[PlacedChunk]
) -> Iterator[tuple[int, bytes | PlacedChunk]]:
    """The graph is made before the plan. Without relays, the chunk waits for the next step, and travels once."""
    stored, placed = _stored(preparation), next(iter(chunks))
    if stored.carrier.route.relays:
        yield from _shuffle_chunk(stored, send, number, placed)
    else:
        yield number, placed


def shuffle_to_buckets(
    preparation: Preparation, send: Listener, number: int, values: Iterable[Any]
) -> Iterator[tuple[int, bytes]]:
    stored = _stored(preparation)
    if stored.carrier.route.relays:
        yield from _naming_all(number, stored.plan.bucket_count)
        yield from _relay(stored, send, number, values)
    else:
        yield from _shuffle_chunk(stored, send, number, next(iter(values)))


def _shuffle_chunk(stored: _Stored, send: Listener, number: int, placed: PlacedChunk) -> Iterator[tuple[int, bytes]]:
    send(stored.tokenized(0))
    yield from _naming_all(number, stored.carrier.route.relays or stored.plan.bucket_count)
    yield from stored.carrier.send(number, stored.tokenize(placed))
    send(stored.tokenized(placed.chunk.bytes))


def _relay(stored: _Stored, send: Listener, number: int, blocks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    stored.drop_engines()
    yield from stored.carrier.relay(number, blocks)
    total, relays = stored.text_bytes, stored.carrier.route.relays
    send(Advance("Shuffling", total * (number + 1) // relays - total * number // relays, total, "bytes"))


def _naming_all(number: int, count: int) -> Iterator[tuple[int, bytes]]:
    """Have a step's first work item name all those of the next step, as the runner may bring some of them nothing."""
    if number == 0:
        yield from ((key, b"") for key in range(count))


def build_bucket(
    preparation: Preparation, send: Listener, number: int, blocks: Iterable[bytes]
) -> Iterator[tuple[int, Receipt]]:
    (stored := _stored(preparation)).drop_engines()
    plan, folders, coding = stored.plan, preparation.folders, preparation.exchange.coding
    send(Advance(BUILDING, 0, plan.shard_count, "shards"))

    def bucket() -> Bucket:
        return exchange.open_bucket(coding, stored.carrier.receive(number, blocks))

    for receipt in build_shards(preparation.examples, coding, folders, plan, stored.tokenizer, number, bucket):
        send(Advance(BUILDING, 1, plan.shard_count, "shards"))
        yield _ALL, receipt


def commit_dataset(
    preparation: Preparation, send: Listener, _: int, receipts: Iterable[Receipt]
) -> Iterator[tuple[int, None]]:
    commit(preparation.folders, _stored(preparation).plan, receipts)
    yield _ALL, None
