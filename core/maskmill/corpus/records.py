"""Batches of records, as JSON, CSV and Parquet give them."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.corpus.faults import BrokenRecordError
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.phrases import Phrase

_BATCH_BYTES, _BATCH_RECORDS = 1 << 20, 1 << 14

Record = tuple[bytes, int | None]  # Its text as UTF-8, and the hash of its --split-by field.


@dataclass(frozen=True)
class Records:
    data: Array  # uint8, valid UTF-8
    offsets: Array  # int64 [records + 1]
    groups: Array | None  # uint64 [records]: the hash of the --split-by field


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


def batched(records: Iterable[Record]) -> Iterator[Records]:
    """Join records into batches of a bounded size."""
    texts: list[bytes] = []
    groups: list[int | None] = []
    size = 0
    for text, group in records:
        texts.append(text)
        groups.append(group)
        size += len(text)
        if size >= _BATCH_BYTES or len(texts) == _BATCH_RECORDS:
            yield _joined(texts, groups)
            texts, groups, size = [], [], 0
    if texts:
        yield _joined(texts, groups)


def _joined(texts: Sequence[bytes], groups: Sequence[int | None]) -> Records:
    return Records(
        np.frombuffer(b"".join(texts), np.uint8),
        offsets_of(np.fromiter(map(len, texts), np.int64)),
        None if groups[0] is None else np.array(groups, np.uint64),
    )
