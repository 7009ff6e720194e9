"""Tokenize and Exchange: turn a chunk into one block of tokenized pieces for each bucket, and collect a bucket.

A block is records one after another, as uint16, or uint32 for a large vocabulary. A record is a header in 16-bit
words (key, document hash, length, whether the piece starts its document), then its ids as an engine gives them.
Blocks can be joined in any order, since a bucket is sorted when it is opened.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import inlined, kernel
from maskmill.storage.folder import Folder
from maskmill_pipeline.recipes.bucket import Bucket, copy_tokens, count_equal
from maskmill_pipeline.stages.carrying import Blocks, Carrier
from maskmill_pipeline.stages.folders import SPILL, TEXT, Folders
from maskmill_pipeline.stages.plan import DatasetPlan, PlacedChunk
from maskmill_pipeline.stages.routing import Route
from maskmill_pipeline.stages.scan import read_chunk
from maskmill_pipeline.tokenizing.documents import Coding, DocumentTokenizer, LinePolicy

_RELAYED = f"{SPILL}/relayed"
_BYTES_A_WORD = 3  # Of English, with its line ends. Other text may give three times as many, which a relay can hold.
_KEY, _HASH, _LENGTH, _FIRST, _HEADER = 0, 4, 8, 10, 11
# A header in memory, with where the ids start.
_RECORD = np.dtype([("start", "<i8"), ("length", "<i8"), ("key", "<u8"), ("hash", "<u8"), ("first", "?")], align=True)


@dataclass(frozen=True)
class ExchangeSettings:
    coding: Coding
    lines: LinePolicy
    seed: int
    dedup: bool
    is_grouped: bool


def route_of(plan: DatasetPlan, coding: Coding, is_text: bool, is_distributed: bool) -> Route:
    """Return the way that tokens take from the chunks to the buckets."""
    text, documents = sum(each.bytes for each in plan.sources), sum(each.documents for each in plan.sources)
    words = text // (_BYTES_A_WORD if is_text else 1) + _HEADER * documents
    return Route.choose(
        len(plan.chunks), plan.bucket_count, words * np.dtype(coding.word_type).itemsize, is_distributed
    )


def carrier_of(folders: Folders, plan: DatasetPlan, route: Route, spills: bool) -> Carrier:
    def spill_name(chunk: int) -> str:
        return SPILL + plan.chunks[chunk].removeprefix(TEXT)

    return Carrier(route, folders.scratch, spills, spill_name, _RELAYED, counts_index=True)


def tokenize(
    settings: ExchangeSettings, scratch: Folder, plan: DatasetPlan, placed: PlacedChunk, documents: DocumentTokenizer
) -> Blocks:
    """Tokenize a chunk slice by slice, and sort each slice's pieces by bucket."""
    words, offsets, first_piece = [], [], placed.first_piece
    for text, table, hashes in read_chunk(scratch, placed.chunk):
        ids, id_offsets = documents.encode(text, offsets_of(table["bytes"]))
        records = _describe_pieces(id_offsets, hashes, table["index"] == 0)
        records, buckets = _route(settings, plan, placed.split, first_piece, table, records)
        own_words, own_offsets = _as_words(settings.coding, ids, records)
        words.append(own_words.view(np.uint8).data)
        offsets.append(own_offsets[np.searchsorted(buckets, np.arange(plan.bucket_count + 1))] * own_words.itemsize)
        first_piece += len(table)
    return Blocks(words, np.stack(offsets))


def _route(
    settings: ExchangeSettings, plan: DatasetPlan, source: str, first_piece: int, table: Array, records: Array
) -> tuple[Array, Array]:
    """Give each record its key, and return the records in order with their buckets. `source` is the input's split."""
    hashes = records["hash"]
    held_out = np.full(len(table), True)
    if source == "train":
        held_out = (table["group"] if settings.is_grouped else hashes) < plan.held_out_below

    # Keyed by content, the copies of a piece meet in one bucket, which keeps one.
    by_content = draws.keys(draws.stream(settings.seed, "content"), hashes + table["hash"])
    by_place = draws.keys(draws.stream(settings.seed, "pieces"), first_piece + np.arange(len(table)))
    records["key"] = np.where(settings.dedup | (held_out & (source == "train")), by_content, by_place)
    if settings.dedup:
        # An empty record takes the place of a held-out piece's copies in the training split.
        blanks = records[held_out]
        blanks["length"] = blanks["first"] = 0
        records, held_out = np.concatenate([records, blanks]), np.append(held_out, np.full(len(blanks), False))

    buckets = np.empty(len(records), np.int64)
    for split, chosen in (("eval", held_out), ("train", ~held_out)):
        if chosen.any():
            buckets[chosen] = plan.buckets(split).start + records["key"][chosen] % np.uint64(len(plan.buckets(split)))
    order = np.lexsort((records["length"], records["key"], buckets))
    order = order[np.append(True, (np.diff(records["key"][order]) != 0) | (np.diff(buckets[order]) != 0))]
    return records[order], buckets[order]


def as_one_block(coding: Coding, ids: Array, id_offsets: Array, first: Array) -> bytes:
    """Return all pieces of a sample as one block, in their order, with each taken for a distinct document."""
    return bytes(_as_words(coding, ids, _describe_pieces(id_offsets, np.arange(len(first)), first))[0].data)


def _describe_pieces(id_offsets: Array, hashes: Array, first: Array) -> Array:
    """Return a record for each piece, with its number as its key."""
    records = np.empty(len(hashes), _RECORD)
    records["start"], records["length"] = id_offsets[:-1], np.diff(id_offsets)
    records["key"], records["hash"], records["first"] = np.arange(len(hashes)), hashes, first
    return records


def _as_words(coding: Coding, ids: Array, records: Array) -> tuple[Array, Array]:
    """Return the records as a block's words, and the offset of each."""
    offsets = offsets_of(records["length"] + _HEADER)
    words = np.empty(offsets[-1], coding.word_type)
    _pack(ids, records, words)
    return words, offsets


def open_bucket(coding: Coding, blocks: Iterable[bytes]) -> Bucket:
    """Join a bucket's blocks, drop the pieces that came twice, and sort the rest by document."""
    joined = bytearray()
    for block in blocks:  # `join` would hold them twice.
        joined += block
    words = np.frombuffer(joined, coding.word_type)
    records = np.empty(len(words) // _HEADER, _RECORD)
    records = records[: _find_records(words, records)]
    order = np.lexsort((records["length"], records["key"]))  # Of the records with one key, the shortest stays.
    order = order[np.unique(records["key"][order], return_index=True)[1]]
    records = records[order[np.argsort(records["hash"][order], kind="stable")]]

    tokens = np.empty_like(words)
    line_offsets = np.zeros(count_equal(words, coding.vocab_size) + len(records) + 2, np.int32)
    piece_offsets = np.zeros(len(records) + 1, np.int64)
    _unpack(words, records, coding.vocab_size, tokens, line_offsets, piece_offsets)
    line_offsets = line_offsets[: piece_offsets[-1] + 1]
    has_tokens = np.diff(piece_offsets) > 0
    return Bucket(
        tokens[: line_offsets[-1]],
        line_offsets,
        piece_offsets[np.append(has_tokens, True)],
        records["key"][has_tokens],
        records["hash"][has_tokens],
        documents=int(records["first"].sum()),
    )


@inlined
def _put(words: Array, at: Any, count: int, value: Any) -> None:
    for i in range(count):
        words[at + i] = np.uint16(np.uint64(value) >> np.uint64(16 * i))


@inlined
def _get(words: Array, at: Any, count: int) -> Any:
    value = np.uint64(0)
    for i in range(count):
        value |= np.uint64(words[at + i]) << np.uint64(16 * i)
    return value


@kernel
def _pack(ids: Array, records: Array, words: Array) -> None:
    """Write each of `records` [pieces] to `words` as its header and then its `ids`."""
    at = 0
    for record in records:
        _put(words, at + _KEY, 4, record["key"])
        _put(words, at + _HASH, 4, record["hash"])
        _put(words, at + _LENGTH, 2, record["length"])
        words[at + _FIRST] = record["first"]
        copy_tokens(words, at + _HEADER, ids, record["start"], record["length"])
        at += _HEADER + record["length"]


@kernel
def _find_records(words: Array, records: Array) -> int:
    """Fill `records` [pieces or more] from the headers in `words`, and return how many there are."""
    at, count = np.int64(0), 0
    while at < len(words):
        record = records[count]
        record["key"], record["hash"] = _get(words, at + _KEY, 4), _get(words, at + _HASH, 4)
        record["start"], record["length"] = at + _HEADER, _get(words, at + _LENGTH, 2)
        record["first"] = words[at + _FIRST] != 0
        at += _HEADER + record["length"]
        count += 1
    return count


@kernel
def _unpack(
    words: Array, records: Array, line_end: int, tokens: Array, line_offsets: Array, piece_offsets: Array
) -> None:
    """Copy the records' ids to `tokens` without line ends, and fill the offsets of lines and of pieces.

    `line_offsets` is [lines + 1 or more] and `piece_offsets` [records + 1]. A line with no tokens is left out.
    """
    written, lines = 0, 0
    for piece, record in enumerate(records):
        for word in words[record["start"] : record["start"] + record["length"]]:
            if word != line_end:
                tokens[np.uint64(written)] = word
                written += 1
            elif written > line_offsets[lines]:
                lines += 1
                line_offsets[lines] = written
        if written > line_offsets[lines]:  # The piece was cut inside a line.
            lines += 1
            line_offsets[lines] = written
        piece_offsets[piece + 1] = lines
