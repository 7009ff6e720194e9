"""Tokenize and Exchange: turn a chunk into one block of tokenized pieces for each bucket, and collect a bucket.

A block is records one after another, as uint16, or uint32 for a large vocabulary. A record is a header in 16-bit
words (key, document hash, length, whether the piece starts its document), then ids with a marker after each line.
Blocks can be joined in any order, since a bucket is sorted when it is opened.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill import draws
from maskmill.arrays import Array, offsets_of
from maskmill.kernels import inlined, kernel
from maskmill_pipeline.job import SPILL, TEXT, Job
from maskmill_pipeline.plan import PlacedChunk, Plan
from maskmill_pipeline.scan import read_chunk
from maskmill_pipeline.tokenizing import Encoder

_KEY, _HASH, _LENGTH, _FIRST, _HEADER = 0, 4, 8, 10, 11


@dataclass(frozen=True)
class Blocks:
    words: Array
    offsets: Array  # [buckets + 1]

    def by_bucket(self) -> Iterator[tuple[int, bytes]]:
        for bucket in np.flatnonzero(np.diff(self.offsets)).tolist():
            yield bucket, self.words[self.offsets[bucket] : self.offsets[bucket + 1]].tobytes()


@dataclass(frozen=True)
class Bucket:
    """Pieces that have tokens, sorted by document hash, so that all text of a document and its copies is adjacent."""

    tokens: Array  # int32
    line_offsets: Array  # [lines + 1] into tokens
    piece_offsets: Array  # [pieces + 1] into lines
    keys: Array  # uint64 [pieces], the seed of each piece's draws
    hashes: Array  # uint64 [pieces]
    documents: int


def _word_type(job: Job) -> np.dtype[Any]:
    return np.dtype("<u2" if job.tokenizer.vocab_size < 1 << 16 else "<u4")


def tokenize(job: Job, plan: Plan, placed: PlacedChunk, encoder: Encoder) -> Blocks:
    text, table, hashes = read_chunk(job.work, placed.chunk)
    ids, id_offsets = encoder.encode(text, offsets_of(table["bytes"]))

    keys = draws.keys(draws.stream(job.spec.seed, "pieces"), placed.first_piece + np.arange(len(table)))
    held_out = np.full(len(table), True) if placed.split == "eval" else hashes < plan.held_out_below
    if placed.split == "train":
        # Keyed by content, the copies of a held-out piece meet in one bucket, which keeps one.
        keys[held_out] = draws.keys(draws.stream(job.spec.seed, "held out"), (hashes + table["hash"])[held_out])
    buckets = np.empty(len(table), np.int64)
    for split, chosen in (("eval", held_out), ("train", ~held_out)):
        if chosen.any():
            buckets[chosen] = plan.buckets(split).start + keys[chosen] % np.uint64(len(plan.buckets(split)))

    distinct = np.unique(keys, return_index=True)[1]
    order = distinct[np.argsort(buckets[distinct], kind="stable")]
    record_offsets = offsets_of(np.diff(id_offsets)[order] + _HEADER)
    words = np.empty(record_offsets[-1], _word_type(job))
    _pack(ids, id_offsets, keys, hashes, table["index"] == 0, order, words)
    return Blocks(words, record_offsets[np.searchsorted(buckets[order], np.arange(plan.bucket_count + 1))])


def _spill_name(chunk_name: str) -> str:
    return SPILL + chunk_name.removeprefix(TEXT)


def write_spill(job: Job, chunk_name: str, blocks: Blocks) -> None:
    """A spill file is the byte offsets of its blocks, then the blocks."""
    index = (blocks.offsets * blocks.words.itemsize + blocks.offsets.nbytes).astype("<i8")
    job.work.put(_spill_name(chunk_name), index.data, blocks.words.data)


def read_spills(job: Job, plan: Plan, bucket: int) -> Iterator[bytes]:
    work = job.work
    for chunk_name in plan.chunks:
        with work.open(_spill_name(chunk_name)) as file:
            file.seek(8 * bucket)
            start, end = np.frombuffer(file.read(16), "<i8").tolist()
            file.seek(start)
            yield file.read(end - start)


def open_bucket(job: Job, blocks: Iterable[bytes]) -> Bucket:
    words = np.frombuffer(b"".join(blocks), _word_type(job))
    records = np.empty((len(words) // _HEADER, 3), np.uint64)
    starts, keys, hashes = records[: _find_records(words, records)].T
    order = np.unique(keys, return_index=True)[1]
    order = order[np.argsort(hashes[order], kind="stable")]
    starts = starts[order].astype(np.int64)

    tokens = np.empty(len(words), np.int32)
    line_offsets = np.zeros(np.count_nonzero(words == job.tokenizer.vocab_size) + len(order) + 2, np.int64)
    piece_offsets = np.zeros(len(order) + 1, np.int64)
    _unpack(words, starts, job.tokenizer.vocab_size, tokens, line_offsets, piece_offsets)
    line_offsets = line_offsets[: piece_offsets[-1] + 1]
    has_tokens = np.diff(piece_offsets) > 0
    return Bucket(
        tokens[: line_offsets[-1]],
        line_offsets,
        piece_offsets[np.append(has_tokens, True)],
        keys[order[has_tokens]],
        hashes[order[has_tokens]],
        documents=int(words[starts + _FIRST].sum()),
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
def _pack(ids: Array, id_offsets: Array, keys: Array, hashes: Array, first: Array, order: Array, words: Array) -> None:
    """Write the records of the pieces in `order`. `keys`, `hashes` and `first` are [pieces]."""
    at = 0
    for piece in order:
        source = ids[id_offsets[piece] : id_offsets[piece + 1]]
        _put(words, at + _KEY, 4, keys[piece])
        _put(words, at + _HASH, 4, hashes[piece])
        _put(words, at + _LENGTH, 2, len(source))
        words[at + _FIRST] = first[piece]
        target = words[at + _HEADER :]
        for i in range(len(source)):
            target[i] = source[i]
        at += _HEADER + len(source)


@kernel
def _find_records(words: Array, records: Array) -> int:
    """Fill `records` [enough, 3] with each one's offset, key and hash, and return how many they are."""
    at, count = np.int64(0), 0
    while at < len(words):
        records[count, 0], records[count, 1], records[count, 2] = (
            at,
            _get(words, at + _KEY, 4),
            _get(words, at + _HASH, 4),
        )
        at += _HEADER + np.int64(_get(words, at + _LENGTH, 2))
        count += 1
    return count


@kernel
def _unpack(
    words: Array, starts: Array, line_end: int, tokens: Array, line_offsets: Array, piece_offsets: Array
) -> None:
    """Copy the records at `starts` to `tokens` without their markers. A line with no tokens is left out."""
    written, lines = 0, 0
    for piece, start in enumerate(starts):
        for word in words[start + _HEADER : start + _HEADER + np.int64(_get(words, start + _LENGTH, 2))]:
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
