"""The shape of a model, its named sizes, and whether it fits a dataset."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from maskmill.errors import InputError
from maskmill.storage import local_path
from maskmill.text_files import read_json_object

# Layers and width. A head is 64 wide, and the feed-forward layer four times the width.
SIZES = {
    "tiny": (2, 128),
    "mini": (4, 256),
    "small": (4, 512),
    "medium": (8, 512),
    "base": (12, 768),
    "large": (24, 1024),
}
DEFAULT_SIZE = "tiny"

_ALBERT_KEYS = {"embedding_size", "num_hidden_groups", "inner_group_num", "classifier_dropout_prob"}
# Where `transformers` gives a family other defaults than BERT's.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "albert": {
        "embedding_size": 128,
        "hidden_size": 4096,
        "num_attention_heads": 64,
        "intermediate_size": 16384,
        "hidden_act": "gelu_new",
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
        "classifier_dropout_prob": 0.1,
    },
    "roberta": {"pad_token_id": 1},
    "xlm-roberta": {"pad_token_id": 1},
}
# What a named size takes from the family's released models.
_ROBERTA = {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
_FAMILIES: dict[str, dict[str, Any]] = {"bert": {}, "albert": {}, "roberta": _ROBERTA, "xlm-roberta": _ROBERTA}


def _family_and_size(model: str) -> tuple[str, str] | None:
    family, _, size = model.lower().rpartition("-")
    return (family or "bert", size) if size in SIZES and (family or "bert") in _FAMILIES else None


def is_named_size(model: str) -> bool:
    return _family_and_size(model) is not None


class Architecture(BaseModel):
    """The keys and defaults of a `transformers` config."""

    model_config = ConfigDict(frozen=True)

    model_type: Literal["bert", "albert", "roberta", "xlm-roberta"] = "bert"
    vocab_size: int = Field(ge=1)
    hidden_size: int = Field(768, ge=1)
    num_hidden_layers: int = Field(12, ge=1)
    num_attention_heads: int = Field(12, ge=1)
    intermediate_size: int = Field(3072, ge=1)
    hidden_act: Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish"] = "gelu"
    hidden_dropout_prob: float = Field(0.1, ge=0, lt=1)
    attention_probs_dropout_prob: float = Field(0.1, ge=0, lt=1)
    max_position_embeddings: int = Field(512, ge=1)
    type_vocab_size: int = Field(2, ge=1)
    initializer_range: float = Field(0.02, gt=0)
    layer_norm_eps: float = Field(1e-12, gt=0)
    pad_token_id: int = Field(0, ge=0)
    # ALBERT's alone.
    embedding_size: int | None = Field(None, ge=1)
    num_hidden_groups: int = Field(1, ge=1)
    inner_group_num: int = Field(1, ge=1)
    classifier_dropout_prob: float = Field(0.0, ge=0, lt=1)
    # Other values of these make a model that ours would compute wrongly.
    position_embedding_type: Literal["absolute"] = "absolute"
    tie_word_embeddings: Literal[True] = True
    is_decoder: Literal[False] = False

    @model_validator(mode="before")
    @classmethod
    def _fill_from_family(cls, values: dict[str, Any]) -> dict[str, Any]:
        # Google's files name no family, and only ALBERT's has an embedding size.
        family = values.get("model_type") or ("albert" if "embedding_size" in values else "bert")
        foreign = set() if family == "albert" else _ALBERT_KEYS
        given = {key: value for key, value in values.items() if value is not None and key not in foreign}
        return {**_DEFAULTS.get(str(family), {}), **given, "model_type": family}

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"hidden_size {self.hidden_size} does not divide into {self.num_attention_heads} heads")
        if self.num_hidden_groups > self.num_hidden_layers:
            raise ValueError(f"{self.num_hidden_layers} layers cannot use {self.num_hidden_groups} num_hidden_groups")
        return self

    @property
    def is_albert(self) -> bool:
        return self.model_type == "albert"

    @property
    def is_roberta(self) -> bool:
        return self.model_type in ("roberta", "xlm-roberta")

    @property
    def embedding_width(self) -> int:
        return self.embedding_size or self.hidden_size

    @property
    def first_position(self) -> int:
        """RoBERTa numbers positions from after its padding id."""
        return self.pad_token_id + 1 if self.is_roberta else 0

    @property
    def max_length(self) -> int:
        return self.max_position_embeddings - self.first_position

    @property
    def layer_order(self) -> list[int]:
        """Which set of weights each layer uses. ALBERT uses one set many times."""
        depth, inner = self.num_hidden_layers, self.inner_group_num
        if not self.is_albert:
            return list(range(depth))
        groups = (int(layer / (depth / self.num_hidden_groups)) for layer in range(depth))
        return [group * inner + index for group in groups for index in range(inner)]

    def as_config(self) -> dict[str, Any]:
        return self.model_dump(exclude=None if self.is_albert else _ALBERT_KEYS)

    def with_dropout(self, rate: float | None) -> Self:
        keys = [key for key in self.as_config() if key.endswith("dropout_prob")]
        return self if rate is None else self.model_copy(update=dict.fromkeys(keys, rate))

    def with_room_for(self, vocab_size: int = 0, length: int = 0) -> Self:
        tables = {
            "vocab_size": max(self.vocab_size, vocab_size),
            "max_position_embeddings": max(self.max_length, length) + self.first_position,
        }
        return self.model_copy(update=tables)

    @classmethod
    def read(cls, path: Path, **defaults: Any) -> Self:
        try:
            return cls.model_validate({**defaults, **read_json_object(path)})
        except ValidationError as error:
            fault = error.errors()[0]
            place = f", {fault['loc'][0]}" if fault["loc"] else ""
            found = f" (it is {fault['input']!r})" if place and fault["type"] != "missing" else ""
            raise InputError(
                f"{path}{place}: {fault['msg']}{found}. Give the config of a BERT, ALBERT or RoBERTa encoder."
            ) from None

    @classmethod
    def named(cls, model: str | None, vocab_size: int, length: int, pairs: bool, pad_id: int = 0) -> Self:
        """A named size or a config file, made for this vocabulary and length unless the file says otherwise."""
        model = model or DEFAULT_SIZE
        if named := _family_and_size(model):
            family, size = named
            layers, width = SIZES[size]
            shape = {"num_hidden_layers": layers, "hidden_size": width, "intermediate_size": 4 * width}
            values = {"model_type": family, "vocab_size": vocab_size, "num_attention_heads": width // 64}
            config = cls.model_validate({**values, **shape, **_FAMILIES[family]})
        elif local_path(model).is_file():
            config = cls.read(local_path(model), vocab_size=vocab_size)
        else:
            raise InputError(
                f"--model {model} is not a size ({', '.join(SIZES)}; also as albert-base or roberta-base) or a "
                "config file. To start from weights, use --init-checkpoint."
            )
        states_positions = "max_position_embeddings" in config.model_fields_set
        config = config.model_copy(update={"pad_token_id": pad_id})
        if not states_positions:
            config = config.with_room_for(length=max(512, length))
        config.require_fit(vocab_size, length, pairs)
        return config

    def require_fit(self, vocab_size: int, length: int, pairs: bool, trained: bool = False) -> None:
        """Refuse data that would index past one of the model's tables. A larger table is harmless."""
        if self.vocab_size < vocab_size:
            fix = "train with --grow-vocab" if trained else "raise vocab_size in the config"
            raise InputError(
                f"The model has {self.vocab_size:,} tokens and the data has {vocab_size:,}. Prepare the data with "
                f"the model's tokenizer, or {fix}."
            )
        if self.max_length < length:
            fix = "train with --grow-positions" if trained else "raise max_position_embeddings in the config"
            raise InputError(
                f"The model has {self.max_length} positions and the data has length {length}. Prepare it with "
                f"--max-seq-length {self.max_length} or less, or {fix}."
            )
        if pairs and self.type_vocab_size < 2:
            raise InputError(
                "The model has 1 segment type and the data's sentence pairs have 2. Prepare the data with --recipe "
                "roberta, or use a model that has 2."
            )
        if pairs and self.is_roberta:
            raise InputError("RoBERTa has no head for the data's sentence pairs. Prepare it with --recipe roberta.")
