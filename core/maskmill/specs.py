"""Every setting, defined once. Flags, config keys and the reference page are generated from these fields."""

import codecs
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from maskmill.errors import InputError

# A recipe is a kind of example, and the values in which it differs from the fields' defaults.
RECIPES: dict[str, tuple[str, dict[str, Any]]] = {
    "bert": ("next-sentence", {}),
    "mlperf": ("next-sentence", {"max_seq_length": 512, "max_predictions": 76, "eval_examples": 10_000}),
    "albert": ("sentence-order", {"max_seq_length": 512, "dupe_factor": 40, "whole_word": True, "ngram": 3}),
    "roberta": ("packed", {"max_seq_length": 512, "dupe_factor": 1, "masking": "dynamic"}),
    "dnabert": ("windows", {"max_seq_length": 512, "dupe_factor": 1, "masking": "dynamic"}),
}
DNA_TOKENIZER = re.compile(r"dna(\d+)", re.IGNORECASE)


def _codec_name(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding. Use a name such as utf-8, cp1252 or gb18030") from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _as_text(value: Any) -> Any:
    return str(value) if hasattr(value, "__fspath__") else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(_as_text(value), str) else value


Location = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]
Locations = Annotated[list[Location], BeforeValidator(_as_list)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
SplitName = Annotated[Literal["train", "eval"], AnyCase]


def flag_of(field: str) -> str:
    return "--" + field.replace("_", "-")


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user gave, and name each fault by its flag."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(map(_describe, error.errors()))) from None

    def given(self, group: type["Spec"]) -> dict[str, Any]:
        """The values set on this spec that `group` has fields for."""
        return self.model_dump(include=set(group.model_fields), exclude_unset=True)


def _describe(fault: Any) -> str:
    message: str = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return f"{message}."
    field = str(fault["loc"][0])
    name = {"inputs": "INPUT", "dataset": "DATASET"}.get(field, flag_of(field))
    if fault["type"] == "missing":
        return f"{name} is required."
    return f"{name} {fault['input']}: {message[0].lower()}{message[1:]}."


class OutputSettings(Spec):
    out: Location = Field(description="Folder to write to.")
    overwrite: bool = Field(False, description="Write into a folder that holds other files, replacing earlier output.")


class SeedSetting(Spec):
    seed: int = Field(12345, ge=0, lt=2**63, description="Seed of every random choice.")


class CorpusSettings(Spec):
    inputs: Locations = Field(min_length=1, description="Files, folders or globs, plain or compressed.")
    input_format: Annotated[Literal["text", "jsonl", "csv", "tsv", "parquet", "fasta"] | None, AnyCase] = Field(
        None, description="Default: from each file's name and content."
    )
    text_field: str | None = Field(None, min_length=1, description="The field or column that holds the text. Default: the obvious one.")
    documents: Annotated[Literal["blank-line", "line", "file", "piece"] | None, AnyCase] = Field(
        None,
        description="Where a document ends; piece also cuts long ones every 64 KiB. Default: at a blank line or a record's end.",
    )
    encoding: Annotated[str, AfterValidator(_codec_name)] | None = Field(
        None, description="Encoding of files without a byte-order mark. Default: UTF-8, or UTF-16 if it shows."
    )
    on_error: Annotated[Literal["stop", "skip"], AnyCase] = Field(
        "stop", description="What to do at undecodable bytes, a broken record or a cut-off archive. Skips are counted."
    )


class CasingSettings(Spec):
    lowercase: bool | None = Field(
        None, description="Lower-case the text. Default: as the tokenizer does; a new vocabulary keeps case."
    )
    strip_accents: bool | None = Field(
        None, description="Remove combining marks. Default: as the tokenizer does; a new vocabulary keeps them."
    )


class ExampleSettings(SeedSetting):
    """With the text and the tokenizer, these decide every byte of a dataset."""

    recipe: Annotated[Literal["bert", "mlperf", "albert", "roberta", "dnabert"], AnyCase] = Field(
        "bert", description="The kind of example, and the defaults of the settings below."
    )
    format: Annotated[Literal["parquet", "tfrecord"], AnyCase] = Field("parquet", description="Shard format.")
    max_seq_length: int = Field(128, ge=5, le=8192, description="Most tokens in an example, special ones included.")
    max_predictions: int | None = Field(
        None, ge=1, description="Most masked tokens in an example. Default: length times rate, rounded up."
    )
    mask_prob: float = Field(0.15, gt=0, le=1, description="Share of tokens to predict.")
    whole_word: bool = Field(False, description="Mask all pieces of a word together.")
    ngram: int = Field(1, ge=1, le=32, description="Mask runs of up to so many words or tokens; n has weight 1/n.")
    mask_span: int | None = Field(None, ge=1, le=256, description="For dnabert, the k-mers in a masked span. Default: k.")
    masking: Annotated[Literal["static", "dynamic"], AnyCase] = Field(
        "static", description="Store masks, or draw new ones in each epoch of training. Held-out masks are stored."
    )
    split_sentences: bool = Field(True, description="Split lines into sentences. Without it, a line is a sentence.")
    dedup: bool = Field(False, description="Keep one copy of each document.")
    split_by: str | None = Field(
        None, min_length=1, description='A field, or "file": documents that share it stay on one side of the held-out split.'
    )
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
        implied = "dnabert" if DNA_TOKENIZER.fullmatch(str(values.get("tokenizer"))) else "bert"
        recipe = str(values.get("recipe", implied)).lower()
        preset = {"recipe": recipe, **RECIPES.get(recipe, ("", {}))[1]}
        for name in ("max_seq_length", "mask_prob"):
            usual = preset.get(name, cls.model_fields[name].default)
            if str(values.get(name, usual)) != str(usual):
                preset.pop("max_predictions", None)  # A recipe's cap is for its own length and rate.
        return {**preset, **values}

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.max_predictions is not None and self.max_predictions > self.max_seq_length:
            raise ValueError(
                f"--max-predictions {self.max_predictions} is more than --max-seq-length {self.max_seq_length}. "
                "Lower it, or leave it out to have it derived"
            )
        if self.is_dna and (self.whole_word or self.ngram > 1):
            raise ValueError("dnabert masks spans of k-mers, not words. Use --mask-span for longer ones")
        if self.mask_span and not self.is_dna:
            raise ValueError("--mask-span is for the dnabert recipe. Use --ngram to mask runs of text")
        return self

    @property
    def example_kind(self) -> str:
        return RECIPES[self.recipe][0]

    @property
    def has_pairs(self) -> bool:
        return self.example_kind in ("next-sentence", "sentence-order")

    @property
    def is_dna(self) -> bool:
        return self.example_kind == "windows"

    @property
    def prediction_cap(self) -> int:
        if self.is_dna:  # Spans fall where they will, so their number has no budget.
            return self.max_predictions or self.max_seq_length - 2
        return self.max_predictions or max(1, math.ceil(round(self.max_seq_length * self.mask_prob, 6)))


class PipelineSettings(ExampleSettings, CasingSettings, CorpusSettings):
    eval_input: Locations = Field([], description="Files, folders or globs to use as the held-out split.")
    workers: int | None = Field(None, ge=1, le=1024, description="Default: as many as the cores and memory allow.")
    runner: Literal["DirectRunner"] = Field("DirectRunner", description="The Beam runner.")
    exchange: Annotated[Literal["spill", "shuffle"], AnyCase] = Field(
        "spill", description="Shuffle through files, or through Beam, which holds all tokens in memory locally."
    )
    split_size: ByteSize | None = Field(
        None, ge=1 << 10, le=1 << 27, description="Text in one unit of work. It never changes the output."
    )

    @model_validator(mode="after")
    def _check_held_out(self) -> Self:
        if self.eval_input and self.eval_fraction:
            raise ValueError("--eval-input and --eval-fraction both choose the held-out split. Give one of them")
        if self.split_by and self.eval_input:
            raise ValueError("--eval-input already is the held-out split. Leave --split-by out")
        if self.split_by not in (None, "file") and self.documents == "file":
            raise ValueError("--documents file joins records that --split-by would part. Use --split-by file")
        return self


class PrepareSpec(PipelineSettings, OutputSettings):
    tokenizer: Location = Field(description="A vocab.txt, tokenizer.json or spiece.model, a folder with one, a hub name, or dna3 to dna6 and so on.")


class AlgorithmSetting(Spec):
    algorithm: Annotated[Literal["wordpiece", "bpe"], AnyCase] = Field(
        "wordpiece", description="Of a new vocabulary: BERT's WordPiece, or RoBERTa's byte-level BPE."
    )


class VocabSpec(AlgorithmSetting, CasingSettings, CorpusSettings, OutputSettings):
    size: int = Field(30_000, ge=16, le=2_000_000, description="Most tokens in the vocabulary.")
    sample_size: ByteSize = Field(
        ByteSize(64 << 20), ge=1 << 10, description="Text to learn from, drawn from the whole corpus."
    )


class DeviceSettings(Spec):
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field("auto", description="auto: CUDA if present.")


class TrainingSettings(DeviceSettings, SeedSetting):
    model: Location | None = Field(
        None, description="tiny, mini, small, medium, base, large, or a config.json. Default: tiny."
    )
    init_checkpoint: Location | None = Field(
        None, description="Start from these weights: a run, a Hugging Face folder or a hub name."
    )
    steps: int = Field(1000, ge=1, description="Optimizer steps.")
    batch_size: int = Field(32, ge=1, le=1 << 20, description="Examples in one optimizer step.")
    micro_batch_size: int | None = Field(
        None, ge=1, description="Examples in memory at once; gradients add up. Default: 16,384 tokens' worth."
    )
    learning_rate: float | None = Field(
        None, gt=0, description="Peak rate. Default: from the model's width, or 5e-5 from a checkpoint."
    )
    warmup_steps: int | None = Field(None, ge=0, description="Default: a tenth of the steps, at most 10,000.")
    weight_decay: float = Field(0.01, ge=0, description="Decoupled decay of all but biases and norms.")
    max_grad_norm: float = Field(1.0, gt=0, description="Clip the gradient to this norm.")
    dropout: float | None = Field(None, ge=0, lt=1, description="Default: the model's own, 0.1 for the named sizes.")
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnyCase] = Field(
        "auto", description="auto: bf16 where the hardware has it."
    )
    log_every: int = Field(10, ge=1, description="Steps between lines of metrics.jsonl.")
    eval_every: int | None = Field(None, ge=1, description="Steps between evaluations. Default: first and last only.")

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        if self.model and self.init_checkpoint:
            raise ValueError("--init-checkpoint already fixes the model. Leave --model out")
        if self.warmup_steps is not None and self.warmup_steps > self.steps:
            raise ValueError(f"--warmup-steps {self.warmup_steps} is more than --steps {self.steps}. Lower it")
        return self


class DatasetSetting(Spec):
    dataset: Location = Field(description="A folder that `maskmill prepare` wrote.")


class TrainSpec(TrainingSettings, OutputSettings, DatasetSetting):
    pass


class EvalSpec(DeviceSettings, DatasetSetting):
    checkpoint: Location = Field(description="A run, a Hugging Face folder or a hub name.")
    split: SplitName = Field("eval", description="The split to score.")
    batch_size: int = Field(32, ge=1, description="Examples in memory at once. It does not change the result.")
    max_examples: int | None = Field(None, ge=1, description="Score only the first so many. Default: all.")
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnyCase] = Field(
        "fp32", description="auto: bf16 where the hardware has it."
    )


class RunSpec(AlgorithmSetting, TrainingSettings, PipelineSettings, OutputSettings):
    tokenizer: Location | None = Field(
        None, description="Use this tokenizer. Default: that of --init-checkpoint, dna6 for dnabert, or else a new one."
    )
    vocab_size: int = Field(30_000, ge=16, le=2_000_000, description="Most tokens in a new vocabulary.")
