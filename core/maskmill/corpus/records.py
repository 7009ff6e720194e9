"""Batches of records, as the formats with fields or with whole documents give them."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.corpus.faults import BrokenRecordError, Faults
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.phrases import Phrase

_BATCH_BYTES, _BATCH_RECORDS = 1 << 20, 1 << 14

# Its text as UTF-8, the hash of its --split-by field, and the kept fields' values, or None if none are asked for.
Record = tuple[bytes, int | None, Sequence[Any] | None]


@dataclass(frozen=True)
class Records:
    data: Array  # uint8, valid UTF-8
    offsets: Array  # int64 [records + 1]
    groups: Array | None  # uint64 [records]: the hash of the --split-by field
    kept: Sequence[Sequence[Any]] = ()  # For each field that is kept, its value in each record.
    broken_before: Array | None = None  # int64 [records]: `broken_records` then, if that may differ from now.


def text_of(value: Any, field: str) -> bytes:
    """Return a field's text as UTF-8. A list of strings is a document's lines."""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    if value is None or value != value:  # pandas writes an empty value as NaN.
        return b""
    if not isinstance(value, str):
        raise BrokenRecordError(f"{field!r} is {str(value)[:40]}, not text")
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        half = ascii(value[error.start])[1:-1]
        raise BrokenRecordError(f"{field!r} holds half a character ({half}), as a cut-off emoji leaves") from None


def group_of(value: Any, field: str) -> int:
    """Hash a value, alike for 17, 17.0 and "17", so that one patient is one group in files of any format."""
    name = "" if value is None else re.sub(r"^(-?\d+)\.0$", r"\1", str(value).strip())
    if not name:
        raise BrokenRecordError(f"{field!r} is empty", Phrase("So {split_by} cannot place the record."))
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def batched(records: Iterable[Record], faults: Faults) -> Iterator[Records]:
    """Join records into batches of a bounded size."""
    batch: list[Record] = []
    broken_before: list[int] = []
    size = 0
    for record in records:
        batch.append(record)
        size += len(record[0])
        if record[2] is not None:
            broken_before.append(faults.counts["broken_records"])
        if size >= _BATCH_BYTES or len(batch) == _BATCH_RECORDS:
            yield _joined(batch, broken_before)
            batch, broken_before, size = [], [], 0
    if batch:
        yield _joined(batch, broken_before)


def _joined(batch: Sequence[Record], broken_before: Sequence[int]) -> Records:
    texts, groups, kept = zip(*batch, strict=True)
    return Records(
        np.frombuffer(b"".join(texts), np.uint8),
        offsets_of(np.fromiter(map(len, texts), np.int64)),
        None if groups[0] is None else np.array(groups, np.uint64),
        list(zip(*kept, strict=True)) if broken_before else (),
        np.array(broken_before, np.int64) if broken_before else None,
    )
