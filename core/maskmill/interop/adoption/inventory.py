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


@dataclass(frozen=True)
class RecordFile:
    """A file that another program wrote."""

    path: Path
    format: Literal["tfrecord", "hdf5"]
    widths: dict[str, int]  # How many values each feature of its first record has.
    is_gzip: bool = False

    @property
    def suffix(self) -> str:
        return f"{self.format}.gz" if self.is_gzip else self.format

    @staticmethod
    def at(path: Path) -> "RecordFile":
        """Read a file's first record. Its content tells the format, as such files may have any name."""
        with path.open("rb") as file, _naming(path):
            head = file.read(framing.HEADER_BYTES)
            if head.startswith(hdf5.MAGIC):
                with hdf5.matrices(file) as stored:
                    widths = {name: int(np.prod(item.shape[1:])) for name, item in stored.items()}
                    return RecordFile(path, "hdf5", widths)
            is_gzip = not framing.has_header(np.frombuffer(head, np.uint8), 0)
            if is_gzip and not head.startswith(b"\x1f\x8b"):
                cause = f"{path} is not TFRecord, plain or gzip, nor HDF5."
                raise InputError(cause, "For text, use `maskmill prepare`.")
            for _, data, starts in _runs_of_records(file, is_gzip, 1):
                return RecordFile(path, "tfrecord", _widths(data, starts, 0), is_gzip)
        raise InputError(f"{path} holds no records.", "Leave it out.")


@dataclass(frozen=True)
class Inventory:
    """What reading a whole file found."""

    file: RecordFile
    counts: dict[str, int]
    sha256: str
    index: bytes  # Where each block starts. Empty for a format that needs no index.
    largest_id: int
    first_id: int | None  # The id that all its examples start with, if there is one.


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Restate a ValueError as a refusal of this file."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{path}: {error}.", "Copy or download the file again, or leave it out.") from None


def _runs_of_records(file: BinaryIO, is_gzip: bool, count: int) -> Iterator[tuple[int, bytes, Array]]:
    """Yield `count` records at a time: their offset in the unpacked file, their bytes, and where each starts."""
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
    place = f"record {number:,} at byte {offset:,}"
    return f"{place} of its unpacked content" if is_gzip else place


def _widths(data: bytes, starts: Array, row: int) -> dict[str, int]:
    if (end := framing.payload_end(np.frombuffer(data, np.uint8), starts[row])) < 0:
        raise ValueError("a record fails its checksum" if row else "record 0 at byte 0 fails its checksum")
    return example_proto.widths_in(data[starts[row] + framing.HEADER_BYTES : end])


_Block = tuple[Examples, Callable[[int], str]]  # The function words where a row lies in the file.


def _tfrecord_blocks(file: BinaryIO, is_gzip: bool, layout: Layout, index: list[int]) -> Iterator[_Block]:
    """Yield the file's blocks, and add their bounds to `index`."""
    index.append(0)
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
    """Return why a record could not be decoded, which the fast decoder does not tell."""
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


def take_inventory(
    file: RecordFile, layout: Layout, tokenizer: Tokenizer | None, advance: Callable[[int], None]
) -> Inventory:
    """Read and check every record of a file. `advance` is told of the bytes as they are read."""
    counts: Counter[str] = Counter()
    index, first_ids, largest_id, reached = list[int](), set[int](), 0, 0
    with file.path.open("rb") as stream, _naming(file.path):
        if file.format == "hdf5":
            blocks = _hdf5_blocks(stream, layout)
        else:
            blocks = _tfrecord_blocks(stream, file.is_gzip, layout, index)
        for examples, place in blocks:
            for rule, rows in foreign_rules(examples, layout, _LARGEST_ID):
                if len(rows):
                    raise ValueError(f"{place(int(rows[0]))} is wrong: {rule}")
            largest_id = max(largest_id, int(examples.input_ids.max()), int(examples.masked_lm_ids.max(initial=0)))
            if tokenizer and largest_id >= tokenizer.vocab_size:
                raise InputError(
                    f"{file.path} holds id {largest_id:,}, and the tokenizer has {tokenizer.vocab_size:,} tokens.",
                    "Give the vocabulary that made the records.",
                )
            first_ids.update(np.unique(examples.input_ids[examples.token_offsets[:-1]])[:2].tolist())
            counts.update(examples.counts)
            advance(max(0, stream.tell() - reached))
            reached = max(reached, stream.tell())
        if not counts:
            raise InputError(f"{file.path} holds no records.", "Leave it out.")
        advance(stream.seek(0, 2) - reached)
        stream.seek(0)
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    offsets = np.array(index, "<u8").tobytes()
    return Inventory(file, dict(counts), digest, offsets, largest_id, first_ids.pop() if len(first_ids) == 1 else None)
