"""What JSON Lines, CSV and Parquet share: finding the text among a record's fields, and batches of records."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.arrays import Array, offsets_of
from maskmill.errors import InputError
from maskmill_pipeline.corpus.faults import BrokenRecordError

SAMPLE_RECORDS = 20
USUAL_NAMES = ("text", "content", "body", "document", "article", "sentence", "sentences", "sequence", "seq")
_BATCH_BYTES, _BATCH_RECORDS = 1 << 20, 1 << 14


@dataclass(frozen=True)
class Records:
    data: Array  # uint8, valid UTF-8
    offsets: Array  # int64 [records + 1]
    groups: Array | None  # uint64 [records]: the hash of the --split-by field


@dataclass(frozen=True)
class Wanted:
    """The fields that the user named."""

    text: str | None
    group: str | None

    def find(self, path: str, samples: Mapping[str, Sequence[Any]]) -> tuple[str, str | None]:
        """The text field and the group field, given the first few values of each field."""
        text = _named(path, samples, self.text, "--text-field") if self.text else _obvious(path, samples)
        return text, self.group and _named(path, samples, self.group, "--split-by")


def plain_name(name: str) -> str:
    """Alike for `Patient ID` and `patient_id`."""
    return re.sub(r"[\s_\ufeff-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _listing(fields: Iterable[str]) -> str:
    names = [repr(name[:40]) for name in fields]
    return ", ".join(names[:20]) + ", …" * (len(names) > 20)


def _named(path: str, samples: Mapping[str, Any], name: str, flag: str) -> str:
    if name in samples:
        return name
    if len(alike := [field for field in samples if plain_name(field) == plain_name(name)]) == 1:
        return alike[0]
    raise InputError(f"{path} has no field {name!r}. Give {flag} one of {_listing(samples)}.")


def is_prose(value: Any) -> bool:
    """Not a title, a date, an id or an address: several words, a long run of an unspaced script, or DNA."""
    text = " ".join(map(str, value[:8])) if isinstance(value, list) else value
    if not isinstance(text, str) or len(text := text[:400].strip()) < 12:
        return False
    unspaced = sum(character > "\u0e00" for character in text) > 10
    return len(re.findall(r"[^\W\d]\s", text)) >= 4 or unspaced or bool(re.fullmatch(r"(?i)[ACGTUN]{20,}", text))


def _obvious(path: str, samples: Mapping[str, Sequence[Any]]) -> str:
    texts = [field for field, values in samples.items() if any(isinstance(value, str | list) for value in values)]
    prose = [field for field in texts if 2 * sum(map(is_prose, samples[field])) >= sum(map(bool, samples[field])) > 0]
    usual = [field for field in texts if plain_name(field) in USUAL_NAMES and (field in prose or not prose)]
    for candidates in ([field for field in samples if plain_name(field) == "text"], usual, prose, texts):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"{path}: no field is plainly the text. Name it with --text-field: {_listing(samples)}.")


def text_of(value: Any, field: str) -> str:
    """A list of strings is a document's lines."""
    if isinstance(value, str) or value is None or value != value:  # pandas writes an empty value as NaN.
        return value if isinstance(value, str) else ""
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "\n".join(value)
    raise BrokenRecordError(f"{field!r} is {str(value)[:40]}, not text")


def group_of(value: Any, field: str) -> int:
    """The same for 17, 17.0 and "17", so that one patient is one group in files of any format."""
    name = "" if value is None else re.sub(r"^(-?\d+)\.0$", r"\1", str(value).strip())
    if not name:
        raise BrokenRecordError(f"{field!r} is empty, so --split-by cannot place the record")
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def batched(records: Iterable[tuple[str, int | None]]) -> Iterator[Records]:
    """From each record's text and group."""
    texts: list[bytes] = []
    groups: list[int | None] = []
    size = 0
    for text, group in records:
        texts.append(text.encode())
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
