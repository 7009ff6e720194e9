"""The manifest: the one contract between whoever makes a dataset and whoever reads it."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from maskmill.data.summary import figures_table
from maskmill.errors import InputError
from maskmill.phrases import Phrase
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
RESTORE = "Restore it, or prepare the dataset again."  # The fix for any file that is missing or damaged.


class Record(BaseModel):
    """A value that is stored as JSON, and does not change once it is made."""

    model_config = ConfigDict(frozen=True)

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


class Masking(Record):
    """How the tokens to predict are chosen.

    Attributes:
        probability: The share of an example's tokens that are chosen.
        whole_word: Whether all pieces of a word are chosen together.
        ngram: The most neighbouring tokens, or whole words, that are chosen as one run.
        span: For DNABERT, how many tokens are chosen around each random centre. Otherwise None.
        dynamic: Whether the shards hold uncorrupted ids, which the reader masks anew in each epoch.
        reverse_complement: Whether half of the examples of DNA are turned to the other strand as they are masked.
        repeat_weight: The weight, in the training loss, of the tokens that the `soft_masked` column marks.
    """

    probability: float
    whole_word: bool = False
    ngram: int = 1
    span: int | None = None
    dynamic: bool = False
    reverse_complement: bool = False
    repeat_weight: float = 1.0


class Layout(Record):
    """All that is needed to write or decode a split's shards.

    Attributes:
        format: The shards' file format. Only adopted records can be HDF5.
        features: The names of the stored columns.
        max_seq_length: The most tokens in an example, with the special ones.
        max_predictions: The most tokens to predict in an example.
        block_rows: The examples in a block, which is the part of a shard that is read at once.
        masking: How the tokens to predict are chosen.
    """

    format: Literal["parquet", "tfrecord", "hdf5"]
    features: list[str]
    max_seq_length: int = Field(ge=1)
    max_predictions: int = Field(ge=1)
    block_rows: int = Field(ge=1)
    masking: Masking

    @property
    def has_pairs(self) -> bool:
        """Whether an example is two segments, with a label that says whether the second follows the first."""
        return "next_sentence_labels" in self.features

    @property
    def is_packed(self) -> bool:
        """Whether a row holds several documents, which do not see each other."""
        return "position_ids" in self.features


class Shard(Record):
    """One file of examples.

    Attributes:
        path: Where it lies, relative to the dataset's folder.
        rows: Its examples.
        tokens: The tokens of those, with the special ones and without padding.
        bytes: The file's size.
        sha256: The file's checksum.
        predictions: Its stored tokens to predict, which is 0 if masks are dynamic.
        label_1_rows: Its pairs whose second segment is not the true continuation.
    """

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
    """The text behind a split, counted once however many passes made examples of it.

    Attributes:
        documents: Its documents.
        sentences: The sentences, or lines, that examples are put together from.
        tokens: Its tokens, without the special ones.
        unknown_tokens: Those of them that the vocabulary could not spell.
        truncated_tokens: The tokens that were cut from pairs to make them fit. This alone is a sum over all passes.
    """

    documents: int
    sentences: int
    tokens: int
    unknown_tokens: int
    truncated_tokens: int


class Split(Layout):
    """The training examples or the held-out ones. It has the attributes of its `Layout` too.

    Attributes:
        text: Counts of the text that it was made from, or None for adopted records.
        shards: Its files, in order.
    """

    text: TextCounts | None = None
    shards: list[Shard]

    @property
    def rows(self) -> int:
        """The examples in all shards."""
        return sum(shard.rows for shard in self.shards)

    @property
    def tokens(self) -> int:
        """The tokens in all shards, with the special ones and without padding."""
        return sum(shard.tokens for shard in self.shards)

    def figures(self) -> dict[str, Any]:
        """Return the counts and shares that `maskmill inspect` shows."""
        text = self.text
        of_text = text and {
            "documents": text.documents,
            "sentences_per_document": text.sentences / max(text.documents, 1),
            "text_tokens": text.tokens,
            "unknown_share": text.unknown_tokens / max(text.tokens, 1),
            "truncated_tokens": text.truncated_tokens,
        }
        masked_share = sum(shard.predictions for shard in self.shards) / max(self.tokens, 1)
        label_1_share = sum(shard.label_1_rows for shard in self.shards) / max(self.rows, 1)
        return {
            **(of_text or {}),
            "filled_share": self.tokens / max(self.rows * self.max_seq_length, 1),
            "examples": self.rows,
            "tokens": self.tokens,
            "shards": len(self.shards),
            "bytes": sum(shard.bytes for shard in self.shards),
            "masked_share": None if self.masking.dynamic else masked_share,
            "label_1_share": label_1_share if self.has_pairs else None,
        }


class Source(Record):
    """One of the inputs, and the text that was found in it.

    Attributes:
        name: The path, pattern or URL as it was given.
        split: "train", or "eval" if it was given as held-out input.
        files: The files that it stands for.
        documents: Its documents.
        lines: The lines of those.
        bytes: The size of its normalised text, as UTF-8.
        skipped: How much was left out, by reason.
        read_as: The choices of format, separator, header and field, in words.
    """

    name: str
    split: str
    files: int
    documents: int
    lines: int
    bytes: int
    skipped: dict[str, int]
    read_as: list[str] = []


def describe_skips(counts: Mapping[str, int]) -> str:
    """Return a source's `skipped` in words."""
    return ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in sorted(counts.items()) if count)


class Description(Record):
    """What a manifest shares with the plan of an unfinished dataset. `Manifest` describes the attributes."""

    format_version: int = FORMAT_VERSION
    algorithm_version: int = 1
    fingerprint: str
    spec: dict[str, Any]
    tokenizer: TokenizerInfo | None
    sources: list[Source] = []
    duplicate_share: float = 0.0
    notes: list[str]


class Adoption(Record):
    """The mark of a dataset whose shards another program wrote. We know nothing of their text.

    Attributes:
        largest_id: The largest id in any shard, which bounds the vocabulary if the tokenizer is unknown.
    """

    largest_id: int = Field(ge=0)


class Manifest(Description):
    """What a dataset holds and how it was made. `prepare` returns it, and stores it as manifest.json.

    For example, `manifest.splits["train"].rows` is the number of training examples.

    Attributes:
        splits: The examples, under "train" and, if any are held out, "eval".
        tokenizer: What identifies the tokenizer, or None for records that were adopted without one.
        sources: Each input, with what was read from it and what was left out.
        spec: The settings, with defaults worked out.
        notes: Remarks on the dataset, in words.
        duplicate_share: The share of the training documents that repeat an earlier one, to about 0.01.
        adopted: None, unless the shards are links to another program's records.
        fingerprint: A hash of the text, the tokenizer, the settings and `algorithm_version`.
        algorithm_version: The version of how text becomes examples.
        format_version: The version of how a dataset is stored.
    """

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
        """The tokenizer's size or, without a tokenizer, the fewest tokens that cover the ids."""
        if self.tokenizer:
            return self.tokenizer.vocab_size
        return self.adopted.largest_id + 1 if self.adopted else 0

    def figures(self) -> dict[str, Any]:
        """Return what `maskmill inspect` shows: each split's figures, and what was left out."""
        splits = {name: self.splits[name].figures() for name in ("train", "eval") if name in self.splits}
        kept = sum(figures.get("documents", 0) for figures in splits.values())
        copies, notes = sum(source.documents for source in self.sources) - kept, list(self.notes)
        if copies:
            documents = "documents" if self.spec["dedup"] else "held-out documents"
            notes.append(f"{copies:,} further copies of {documents} were left out.")
        notes += [f"Left out of {each.name}: {describe_skips(each.skipped)}." for each in self.sources if each.skipped]
        return {"splits": splits, "duplicate_share": self.duplicate_share, "copies_left_out": copies, "notes": notes}

    def summary(self, title: str = "Dataset") -> str:
        """Return the recipe, the tokenizer and the figures as text."""
        train, figures = self.splits["train"], self.figures()
        heading = f"{title}: {self.spec['recipe']} recipe, {train.format}, length {train.max_seq_length}"
        if self.adopted:
            heading += f", {train.max_predictions} predictions"
        tokenizer = self.tokenizer or f"none; ids go up to {self.vocab_size - 1:,}"
        table = figures_table(figures["splits"], train.has_pairs)
        return "\n".join([heading, f"Tokenizer: {tokenizer}", table, *figures["notes"]])

    __repr__ = __str__ = summary

    @classmethod
    def read(cls, folder: Folder) -> "Manifest":
        """Read a dataset's manifest. Raise InputError if it is missing, malformed or of a later version."""
        path = folder.shown(MANIFEST)
        if not folder.exists(MANIFEST):
            if folder.exists(WORK_FOLDER):
                fix = Phrase(
                    "Wait for `maskmill prepare`, or run it again. Training can start meanwhile with {follow}.",
                    follow=True,
                )
                raise InputError(f"{folder} is not finished.", fix)
            cause = f"has no {MANIFEST}" if folder.exists("") else "does not exist"
            raise InputError(f"{folder} {cause}.", "Name a folder that `maskmill prepare` wrote.")
        values = read_json_object(folder.on_disk([MANIFEST]) / MANIFEST)
        if isinstance(version := values.get("format_version"), int) and version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {version}; this maskmill reads up to {FORMAT_VERSION}.", "Upgrade it."
            )
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            place = f"{path}, {'.'.join(map(str, fault['loc']))}" if fault["loc"] else path
            raise InputError(f"{place}: {fault['msg']}.", RESTORE) from None
