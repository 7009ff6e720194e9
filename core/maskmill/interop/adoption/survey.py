"""Reading one file of records from end to end, in bounded memory: its checks, its counts and its block index."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from maskmill.data.examples import Examples
from maskmill.data.inspection.verify import foreign_rules
from maskmill.data.manifest import Layout
from maskmill.data.shards import hdf5
from maskmill.data.shards.padding import RowError, width_of, without_padding
from maskmill.data.shards.tfrecord import example_proto, framing
from maskmill.data.shards.tfrecord.gzip_ranges import GzipCursor
from maskmill.errors import InputError
from maskmill.numeric.arrays import Array
from maskmill.tokenizer.base import Tokenizer

_READ_BYTES, _LARGEST_BLOCK = 1 << 20, 64 << 20
_LARGEST_ID = 4_000_000
_AGAIN = "Copy or download the file again, or leave it out."


@dataclass(frozen=True)
class RecordFile:
    path: Path
    kind: Literal["tfrecord", "tfrecord.gz", "hdf5"]  # By content, as such files have any name.
    widths: dict[str, int]  # Of its first record's features.

    @property
    def format(self) -> Literal["tfrecord", "hdf5"]:
        return "hdf5" if self.kind == "hdf5" else "tfrecord"

    @staticmethod
    def at(path: Path) -> "RecordFile":
        with path.open("rb") as file, _naming(path):
            head = file.read(framing.HEADER_BYTES)
            if head.startswith(hdf5.MAGIC):
                with hdf5.matrices(file) as stored:
                    return RecordFile(
                        path, "hdf5", {name: int(np.prod(item.shape[1:])) for name, item in stored.items()}
                    )
            is_gzip = not framing.has_header(np.frombuffer(head, np.uint8), 0)
            if is_gzip and not head.startswith(b"\x1f\x8b"):
                raise InputError(f"{path} is not TFRecord, plain or gzip, nor HDF5. For text, use `maskmill prepare`.")
            for _, data, starts in _runs_of_records(file, is_gzip, 1):
                return RecordFile(path, "tfrecord.gz" if is_gzip else "tfrecord", _widths(data, starts, 0))
        raise InputError(f"{path} holds no records. Leave it out.")


@dataclass(frozen=True)
class Survey:
    file: RecordFile
    counts: dict[str, int]
    sha256: str
    index: bytes
    largest_id: int
    first_id: int | None  # That all its examples start with, if there is one.


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: {error}. {_AGAIN}") from None


def _runs_of_records(file: BinaryIO, is_gzip: bool, count: int) -> Iterator[tuple[int, bytes, Array]]:
    """`count` records at a time: their offset in the unpacked file, their bytes, and where each starts in those."""
    cursor, pending, offset, number, has_ended = GzipCursor(), b"", 0, 0, False
    file.seek(0)
    while pending or not has_ended:
        starts = np.zeros(count + 1, np.int64)
        found, is_damaged = framing.find_records(np.frombuffer(pending, np.uint8), starts)
        end = int(starts[found])
        if found < count and (is_damaged or len(pending) > _LARGEST_BLOCK or (has_ended and end < len(pending))):
            cause = "is damaged" if is_damaged else "is cut off" if has_ended else "is far too large"
            raise ValueError(f"{_place(number + found, offset + end, is_gzip)} {cause}")
        if found == count or has_ended:
            yield offset, pending[:end], starts[: found + 1]
            pending, offset, number = pending[end:], offset + end, number + found
        else:
            more = cursor.read(file, _READ_BYTES) if is_gzip else file.read(_READ_BYTES)
            pending, has_ended = pending + more, not more


def _place(number: int, offset: int, is_gzip: bool) -> str:
    return f"record {number:,} at byte {offset:,}{' of its unpacked content' * is_gzip}"


def _widths(data: bytes, starts: Array, row: int) -> dict[str, int]:
    if (end := framing.payload_end(np.frombuffer(data, np.uint8), starts[row])) < 0:
        raise ValueError("a record fails its checksum" if row else "record 0 at byte 0 fails its checksum")
    return example_proto.widths_in(data[starts[row] + framing.HEADER_BYTES : end])


_Block = tuple[Examples, Callable[[int], str]]  # With how to name a row's place.


def _tfrecord_blocks(file: BinaryIO, is_gzip: bool, layout: Layout, index: list[int]) -> Iterator[_Block]:
    widths = {name: width_of(layout, name) for name in layout.features}
    for block, (offset, data, starts) in enumerate(_runs_of_records(file, is_gzip, layout.block_rows)):

        def place(row: int, first: int = block * layout.block_rows, offsets: Array = offset + starts) -> str:
            return _place(first + row, int(offsets[row]), is_gzip)

        try:
            examples = without_padding(example_proto.decode(data, widths, layout.block_rows))
        except RowError as error:
            raise ValueError(f"{place(error.row)} {_diagnosis(data, starts, error, widths)}") from None
        index.append(offset + len(data))
        yield examples, place


def _diagnosis(data: bytes, starts: Array, error: RowError, expected: dict[str, int]) -> str:
    try:
        widths = _widths(data, starts, error.row)
    except ValueError:
        return "is damaged"
    for name, width in expected.items():
        if widths.get(name, 0) != width:
            return f"has {widths.get(name, 0)} {name}, and the first record has {width}"
    return error.cause if "padding" in error.cause else "holds a number that is negative or too large"


def _hdf5_blocks(file: BinaryIO, layout: Layout) -> Iterator[_Block]:
    with hdf5.matrices(file) as stored:
        rows = len(stored["input_ids"])
        if other := next((name for name in layout.features if len(stored[name]) != rows), None):
            raise ValueError(f"it has {rows:,} rows of input_ids and {len(stored[other]):,} of {other}")
        for first in range(0, rows, layout.block_rows):
            try:
                examples = hdf5.block_of(stored, layout, first // layout.block_rows)
            except RowError as error:
                raise ValueError(f"row {first + error.row:,} {error.cause}") from None
            except OSError as error:
                raise ValueError(f"the rows from {first:,} on are damaged ({error})") from None
            yield examples, lambda row, first=first: f"row {first + row:,}"  # type: ignore[misc]


def survey(file: RecordFile, layout: Layout, tokenizer: Tokenizer | None, advance: Callable[[int], None]) -> Survey:
    counts: Counter[str] = Counter()
    index, first_ids, largest_id, reached = [0], set[int](), 0, 0
    with file.path.open("rb") as stream, _naming(file.path):
        is_hdf5 = file.kind == "hdf5"
        blocks = (
            _hdf5_blocks(stream, layout)
            if is_hdf5
            else _tfrecord_blocks(stream, file.kind != "tfrecord", layout, index)
        )
        for examples, place in blocks:
            for rule, rows in foreign_rules(examples, layout, _LARGEST_ID):
                if len(rows):
                    raise ValueError(f"{place(int(rows[0]))} is wrong: {rule}")
            largest_id = max(largest_id, int(examples.input_ids.max()), int(examples.masked_lm_ids.max(initial=0)))
            if tokenizer and largest_id >= tokenizer.vocab_size:
                raise InputError(
                    f"{file.path} holds id {largest_id:,}, and the tokenizer has {tokenizer.vocab_size:,} tokens. "
                    "Give the vocabulary that made the records."
                )
            first_ids.update(np.unique(examples.input_ids[examples.token_offsets[:-1]])[:2].tolist())
            counts.update(examples.counts)
            advance(max(0, stream.tell() - reached))
            reached = max(reached, stream.tell())
        if not counts:
            raise InputError(f"{file.path} holds no records. Leave it out.")
        advance(stream.seek(0, 2) - reached)
        stream.seek(0)
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    offsets = b"" if is_hdf5 else np.array(index, "<u8").tobytes()
    return Survey(file, dict(counts), digest, offsets, largest_id, first_ids.pop() if len(first_ids) == 1 else None)
