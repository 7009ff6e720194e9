"""The settings of `vocab` and `prepare`."""

import codecs
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from maskmill.errors import SettingError
from maskmill.phrases import Phrase, Setting, shortened
from maskmill.specs import AnyCase, Location, Locations, OutputSettings, SeedSetting, Spec, as_list
from maskmill.specs.recipes import RECIPES, Recipe
from maskmill.specs.runners import RunnerSettings

if TYPE_CHECKING:
    RecipeName = str
else:
    RecipeName = Literal[*RECIPES]
InputFormat = Literal[
    "text",
    "jsonl",
    "csv",
    "tsv",
    "parquet",
    "arrow",
    "html",
    "markdown",
    "rst",
    "pdf",
    "warc",
    "wikiextractor",
    "fasta",
    "fastq",
]
_SMALLEST_BPE = 256 + 5  # Every byte, and the special tokens.
ONE_COLUMN = "none"  # The separator of a table that has one column.
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
DNA_TOKENIZER = re.compile(r"dna(\d+)", re.IGNORECASE)
PROTEIN_TOKENIZER = "protein"
USUAL_DNA_TOKENS = 4096  # In a BPE vocabulary of DNA, as in DNABERT-2's.


def is_built_in(tokenizer: str) -> bool:
    return bool(DNA_TOKENIZER.fullmatch(tokenizer)) or tokenizer.lower() == PROTEIN_TOKENIZER


def _codec_name(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise SettingError(
            f"{shortened(name)!r} is not a text encoding.", "Use a name such as utf-8, cp1252 or gb18030."
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _separator_named(value: str) -> str:
    separator = {**SEPARATOR_NAMES, ONE_COLUMN: ONE_COLUMN}.get(value.lower(), value)
    if separator != ONE_COLUMN and (len(separator) != 1 or separator in '"\r\n' or separator.isalnum()):
        raise SettingError("Not a separator.", "Give one character such as ';', or tab, or none for a single column.")
    return separator


class ReadingSettings(Spec):
    """How files of text are read."""

    input_format: Annotated[InputFormat | None, AnyCase] = Field(
        None, description="Default: from each file's name and content. With text, no markup is taken out."
    )
    exclude: Annotated[list[Annotated[str, Field(min_length=1, max_length=500)]], BeforeValidator(as_list)] = Field(
        [], max_length=1000, description="Patterns for files, folders and members of archives to leave out: '*.pdf'."
    )
    strip_markup: bool = Field(
        False, description="Read each Markdown or reStructuredText file as one document, without its markup."
    )
    join_lines: bool = Field(False, description="Join the lines of hard-wrapped prose, so that sentences stay whole.")
    text_field: str | None = Field(
        None, min_length=1, description="The field or column that holds the text. Default: the obvious one."
    )
    separator: Annotated[str, AfterValidator(_separator_named)] | None = Field(
        None, description="Between a table's columns: a character, tab, or none. Default: as its first rows show."
    )
    header: bool | None = Field(None, description="A table starts with a header. Default: as its first rows show.")
    quoting: bool | None = Field(
        None, description="A table's quotes enclose fields, and are not text. Default: as its first rows show."
    )
    documents: Annotated[Literal["blank-line", "line", "file", "piece"] | None, AnyCase] = Field(
        None,
        description="Where a document ends; piece also cuts long ones. Default: at a blank line or a record's end.",
    )
    encoding: Annotated[str, AfterValidator(_codec_name)] | None = Field(
        None, description="Encoding of files without a byte-order mark. Default: UTF-8, or UTF-16 if it shows."
    )
    on_error: Annotated[Literal["stop", "skip"], AnyCase] = Field(
        "stop", description="What to do at undecodable bytes, a broken record or a cut-off archive. Skips are counted."
    )
    max_skipped: float = Field(0.1, ge=0, le=1, description="The share of an input that --on-error skip may drop.")

    @model_validator(mode="after")
    def _check_lines(self) -> Self:
        if self.join_lines and self.documents == "line":
            raise SettingError(
                Phrase("{join_lines} joins the lines that {documents} would part.", documents="line"),
                Phrase("For a document of each paragraph, use {documents}.", documents="blank-line"),
            )
        return self


class CorpusSettings(ReadingSettings):
    """Which files hold the corpus, and how they are read."""

    inputs: Locations = Field(min_length=1, description="Files, folders or globs, local or URLs, plain or compressed.")


class CasingSettings(Spec):
    """What a tokenizer does to case and accents."""

    lowercase: bool | None = Field(
        None, description="Lower-case the text. Default: as the tokenizer does; a new vocabulary keeps case."
    )
    strip_accents: bool | None = Field(
        None, description="Remove combining marks. Default: as the tokenizer does; a new vocabulary keeps them."
    )


class ExampleSettings(SeedSetting):
    """The settings that, with the text and the tokenizer, decide every byte of a dataset."""

    recipe: Annotated[RecipeName, AnyCase] = Field(
        "bert", description="The kind of example, and the defaults of the settings below."
    )
    format: Annotated[Literal["parquet", "tfrecord"], AnyCase] = Field("parquet", description="Shard format.")
    max_seq_length: int = Field(128, ge=5, le=8192, description="Most tokens in an example, special ones included.")
    max_predictions: int | None = Field(
        None, ge=1, description="Most masked tokens in an example. Default: length times rate, rounded up."
    )
    mask_prob: float = Field(0.15, gt=0, le=1, description="Share of tokens to predict.")
    eval_mask_prob: float | None = Field(None, gt=0, le=1, description="The same when held out. Default: --mask-prob.")
    whole_word: bool = Field(False, description="Mask all pieces of a word together.")
    ngram: int = Field(1, ge=1, le=32, description="Mask runs of up to so many words or tokens; n has weight 1/n.")
    mask_span: int | None = Field(
        None, ge=1, le=256, description="For DNA or proteins, the tokens in a masked span. Default: k for dnabert."
    )
    reverse_complement: bool = Field(
        False, description="For DNA, read half of the training examples from the other strand."
    )
    repeat_weight: float = Field(
        1.0, ge=0, le=1, description="For DNA, the weight of lower-case repeats in the training loss."
    )
    masking: Annotated[Literal["static", "dynamic"], AnyCase] = Field(
        "static", description="Store masks, or draw new ones in each epoch of training. Held-out masks are stored."
    )
    split_sentences: bool = Field(True, description="Split lines into sentences. Without it, a line is a sentence.")
    dedup: bool = Field(False, description="Keep one copy of each document.")
    split_by: str | None = Field(
        None,
        min_length=1,
        description='A field, "file" or "record": documents that share it stay on one side of the held-out split.',
    )
    eval_records: Locations = Field([], max_length=1000, description="FASTA records to hold out, such as chr8 chr21.")
    short_seq_prob: float = Field(0.1, ge=0, le=1, description="Share of documents cut into shorter examples.")
    dupe_factor: int = Field(10, ge=1, le=1000, description="Passes over the text, each with new pairs and masks.")
    eval_fraction: float | None = Field(
        None, ge=0, le=0.5, description="Share of documents to hold out; 0 for none. Default: 1%, at most 4 MiB."
    )
    eval_examples: int | None = Field(
        None, ge=1, description="Keep this many held-out examples, evenly from all passes. Default: all of one pass."
    )
    shard_size: ByteSize | None = Field(
        None, ge=1 << 10, le=1 << 27, description="Text behind each shard, such as 16MiB. Default: 2 to 64 MiB."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_from_recipe(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        if DNA_TOKENIZER.fullmatch(str(values.get("tokenizer"))):
            values = {"recipe": "dnabert", **values}
        elif str(values.get("tokenizer")).lower() == PROTEIN_TOKENIZER:
            values = {"recipe": "protein", **values}
        if values.get("clusters") and not values.get("split_by"):
            values = {**values, "split_by": "record"}
        recipe = RECIPES.get(str(values.get("recipe")).lower())  # The field refuses an unknown name.
        preset = dict(recipe.defaults) if recipe else {}
        for name in ("max_seq_length", "mask_prob"):
            usual = preset.get(name, cls.model_fields[name].default)
            if str(values.get(name, usual)) != str(usual):
                preset.pop("max_predictions", None)  # A recipe's cap is for its own length and rate.
        return {**preset, **values}

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.max_predictions is not None and self.max_predictions > self.max_seq_length:
            cap, length = (
                Setting("max_predictions", self.max_predictions),
                Setting("max_seq_length", self.max_seq_length),
            )
            raise SettingError(
                Phrase("{} is more than {}.", cap, length), "Lower it, or leave it out to have it derived."
            )
        if not self.traits.is_text and (self.whole_word or self.ngram > 1):
            subject = "DNA" if self.traits.is_dna else "A protein"
            raise SettingError(f"{subject} has no words.", Phrase("Use {mask_span} for longer ones."))
        if self.mask_span and self.traits.is_text:
            raise SettingError(
                Phrase("{mask_span} is for DNA and proteins."), Phrase("Use {ngram} to mask runs of text.")
            )
        for name in ("reverse_complement", "repeat_weight"):
            if not self.traits.has_kmers and getattr(self, name) != ExampleSettings.model_fields[name].default:
                raise SettingError(
                    Phrase("{} is for DNA in k-mers.", Setting(name)), Phrase("Use {recipe} or dnabert.", recipe="dna")
                )
        if self.eval_records and self.traits.is_text:
            raise SettingError(
                Phrase("{eval_records} is for DNA and proteins."), Phrase("Use {recipe}, or protein.", recipe="dna")
            )
        # A manifest states the whole row as the cap, and its settings must be usable again.
        if self.traits.is_packed and self.max_predictions not in (None, self.max_seq_length - 2):
            raise SettingError(
                Phrase("{max_predictions} does not apply where each document of a row has its own."), "Leave it out."
            )
        return self

    @property
    def traits(self) -> Recipe:
        """The recipe's entry in the table."""
        return RECIPES[self.recipe]

    @property
    def is_grouped(self) -> bool:
        """Whether whole groups of documents are held out."""
        return bool(self.split_by or self.eval_records)

    @property
    def prediction_cap(self) -> int:
        """The most masked tokens in a row. Spans and packed documents have no budget for the whole row."""
        if self.traits.overlaps_kmers or self.mask_span or self.traits.is_packed:
            return self.max_predictions or self.max_seq_length - 2
        rate = max(self.mask_prob, self.eval_mask_prob or 0)
        return self.max_predictions or max(1, math.ceil(round(self.max_seq_length * rate, 6)))


class PipelineSettings(RunnerSettings, ExampleSettings, CasingSettings, CorpusSettings):
    """All that `prepare` takes besides its tokenizer and its folder."""

    eval_input: Locations = Field([], description="Files, folders or globs to use as the held-out split.")
    clusters: Location | None = Field(
        None, description="A table of clusters and their FASTA records, such as MMseqs2's. Whole ones are held out."
    )
    workers: int | None = Field(None, ge=1, le=1024, description="Default: as many as the cores and memory allow.")
    exchange: Annotated[Literal["spill", "shuffle"], AnyCase] = Field(
        "spill", description="DirectRunner shuffles through files, or through Beam, which holds all tokens in memory."
    )
    check_disk: bool = Field(True, description="Refuse a job whose estimated size is more than the free disk space.")
    max_unknown: float = Field(0.5, ge=0, le=1, description="Refuse a corpus with a larger share of unknown tokens.")
    split_size: ByteSize | None = Field(
        None, ge=1 << 10, le=1 << 27, description="Text in one unit of work. It never changes the output."
    )

    @property
    def spills(self) -> bool:
        """Whether tokens reach their buckets through files. Distributed runners have a shuffle that scales."""
        return self.exchange == "spill" and not self.is_distributed

    @model_validator(mode="after")
    def _check_held_out(self) -> Self:
        if self.clusters and (self.split_by != "record" or self.eval_input or self.eval_records):
            raise SettingError(
                Phrase("{clusters} already chooses what is held out together."),
                Phrase("Leave {split_by}, {eval_input} and {eval_records} out."),
            )
        if self.eval_input and self.eval_fraction:
            raise SettingError(
                Phrase("{eval_input} and {eval_fraction} both choose the held-out split."), "Give one of them."
            )
        if self.eval_records and (self.eval_input or self.eval_fraction is not None or self.split_by):
            raise SettingError(
                Phrase("{eval_records} already is the held-out split."), "Leave the other settings for it out."
            )
        if self.documents == "file" and (
            self.traits.tiles_kmers or self.traits.alphabet == "protein" or self.eval_records
        ):
            raise SettingError(
                Phrase("{documents} does not apply here.", documents="file"),
                Phrase("To hold out whole files, use {split_by}.", split_by="file"),
            )
        if self.split_by and self.eval_input:
            raise SettingError(Phrase("{eval_input} already is the held-out split."), Phrase("Leave {split_by} out."))
        if self.split_by not in (None, "file") and self.documents == "file":
            raise SettingError(
                Phrase("{documents} joins records that {split_by} would part.", documents="file"),
                Phrase("Use {split_by}.", split_by="file"),
            )
        return self


class PrepareSettings(PipelineSettings):
    """All that `prepare` takes besides its folder, which the service chooses for a job."""

    tokenizer: Location = Field(
        description="A vocab.txt, tokenizer.json or spiece.model, its folder, a hub name, dnaK (dna6) or protein."
    )


class PrepareSpec(PrepareSettings, OutputSettings):
    """What `prepare` and `forecast` take: a corpus (`inputs`), a `tokenizer`, and the dataset's folder (`out`)."""


class AdoptSpec(CasingSettings, OutputSettings):
    """What `adopt` takes: records that another program made (`inputs`), and the dataset's folder (`out`)."""

    inputs: Locations = Field(min_length=1, description="TFRecord files, plain or gzip, or HDF5; or folders or globs.")
    eval_input: Locations = Field([], description="Records to use as the held-out split.")
    tokenizer: Location | None = Field(None, description="The vocabulary that made them. It goes into trained models.")


class AlgorithmSetting(Spec):
    """The kind of a new vocabulary."""

    algorithm: Annotated[Literal["wordpiece", "bpe"], AnyCase] = Field(
        "wordpiece", description="Of a new vocabulary: BERT's WordPiece, or BPE, which for text is byte-level."
    )


class VocabSettings(AlgorithmSetting, CasingSettings, CorpusSettings):
    """All that `vocab` takes besides its folder, which the service chooses for a job."""

    extend: Location | None = Field(
        None, description="A tokenizer to add pieces to, for a model that has been trained with it."
    )
    size: int = Field(
        30_000, ge=1, le=2_000_000, description="Most tokens in the vocabulary (for DNA, 4096), or to add to --extend."
    )
    sample_size: ByteSize = Field(
        ByteSize(64 << 20), ge=1 << 10, description="Text to learn from (for DNA, 4MiB), drawn from the whole corpus."
    )

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.extend:
            if "size" not in self.model_fields_set:
                raise SettingError(
                    Phrase("{extend} needs the number of pieces to add."), Phrase("Give {size}.", size=2000)
                )
            if self.algorithm != "wordpiece":
                raise SettingError(
                    Phrase("{extend} keeps the tokenizer's own kind."), Phrase("Leave {algorithm} out.")
                )
            return self
        kind, smallest = ("Byte-level BPE", _SMALLEST_BPE) if self.algorithm == "bpe" else ("WordPiece", 16)
        if self.size < smallest:
            raise SettingError(
                f"{kind} needs a vocabulary of at least {smallest}, not {self.size}.", Phrase("Raise {size}.")
            )
        return self


class VocabSpec(VocabSettings, OutputSettings):
    """What `train_vocab` takes: a corpus (`inputs`), and the tokenizer's folder (`out`)."""
