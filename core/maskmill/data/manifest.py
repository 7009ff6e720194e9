"""The manifest: the one contract between whoever makes a dataset and whoever reads it."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from maskmill.errors import InputError
from maskmill.storage.folder import Folder
from maskmill.storage.text_files import read_json_object
from maskmill.tokenizer.info import TokenizerInfo

FORMAT_VERSION = 2
# Raise it with any change that gives other examples for the same files and settings.
ALGORITHM_VERSION = 2
MANIFEST = "manifest.json"
TOKENIZER_FOLDER = "tokenizer"
INDEX_FOLDER = "index"
WORK_FOLDER = ".maskmill-work"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class Masking(Record):
    probability: float
    whole_word: bool = False
    ngram: int = 1
    span: int | None = None  # DNABERT's: spans of so many tokens around random centres.
    dynamic: bool = False  # The shards hold uncorrupted ids, and the reader masks them.
    reverse_complement: bool = False  # Half of the examples are turned to the other strand as they are masked.
    repeat_weight: float = 1.0  # In the training loss, of the tokens that `soft_masked` marks.


class Layout(Record):
    """All that is needed to write or decode a split's shards."""

    format: Literal["parquet", "tfrecord", "hdf5"]
    features: list[str]
    max_seq_length: int = Field(ge=1)
    max_predictions: int = Field(ge=1)
    block_rows: int = Field(ge=1)
    masking: Masking

    @property
    def has_pairs(self) -> bool:
        return "next_sentence_labels" in self.features

    @property
    def is_packed(self) -> bool:
        """Whether a row holds several documents, which do not see each other."""
        return "position_ids" in self.features


class Shard(Record):
    path: str
    rows: int = Field(ge=0)
    tokens: int
    bytes: int
    sha256: str
    predictions: int
    label_1_rows: int

    @field_validator("path")
    @classmethod
    def _stay_inside(cls, path: str) -> str:
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            raise ValueError("must be a path inside the dataset")
        return path


class TextCounts(Record):
    """The text behind a split, counted once. `truncated_tokens` are those cut from pairs, over all passes."""

    documents: int
    sentences: int
    tokens: int
    unknown_tokens: int
    truncated_tokens: int


class Split(Layout):
    text: TextCounts | None = None
    shards: list[Shard]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def tokens(self) -> int:
        return sum(shard.tokens for shard in self.shards)


class Source(Record):
    """One INPUT or --eval-input as it was given, and the normalised text found in it."""

    name: str
    split: str
    files: int
    documents: int
    lines: int
    bytes: int
    skipped: dict[str, int]
    read_as: list[str] = []  # The choices of format, separator, header and field, in words.


def describe_skips(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in sorted(counts.items()) if count)


class Description(Record):
    """What a plan and its manifest share."""

    format_version: int = FORMAT_VERSION
    algorithm_version: int = 1
    fingerprint: str
    spec: dict[str, Any]
    tokenizer: TokenizerInfo | None
    sources: list[Source] = []
    duplicate_share: float = 0.0  # Of the training inputs' documents, those that repeat an earlier one, to about 0.01.
    notes: list[str]


class Adoption(Record):
    """Another program wrote the shards. We know nothing of their text, and perhaps not their tokenizer."""

    largest_id: int = Field(ge=0)


class Manifest(Description):
    adopted: Adoption | None = None
    splits: dict[str, Split]

    @model_validator(mode="after")
    def _check_usable(self) -> Self:
        if not (self.tokenizer or self.adopted):
            raise ValueError("it has no tokenizer")
        if not ((train := self.splits.get("train")) and train.rows and train.tokens > 0):
            raise ValueError("it has no examples to train on")
        return self

    @property
    def vocab_size(self) -> int:
        """Without a tokenizer, the fewest tokens that cover the ids."""
        return self.tokenizer.vocab_size if self.tokenizer else self.adopted.largest_id + 1 if self.adopted else 0

    @classmethod
    def read(cls, folder: Folder) -> "Manifest":
        path = folder.shown(MANIFEST)
        if not folder.exists(MANIFEST):
            if folder.exists(WORK_FOLDER):
                raise InputError(
                    f"{folder} is not finished. Wait for `maskmill prepare`, or run it again; `train --follow` can "
                    "start meanwhile."
                )
            cause = f"has no {MANIFEST}" if folder.exists("") else "does not exist"
            raise InputError(f"{folder} {cause}. Name a folder that `maskmill prepare` wrote.")
        values = read_json_object(folder.on_disk([MANIFEST]) / MANIFEST)
        if isinstance(version := values.get("format_version"), int) and version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}; this maskmill reads up to {FORMAT_VERSION}. Upgrade it.")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            place = f", {'.'.join(map(str, fault['loc']))}" * bool(fault["loc"])
            raise InputError(f"{path}{place}: {fault['msg']}. Restore it, or prepare the dataset again.") from None
