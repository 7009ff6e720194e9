"""The shapes of BERT, ALBERT and RoBERTa."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from maskmill.model_files.architecture.base import Activation, Architecture, WordHeadShape

# Layers and width. A head is 64 wide, and the feed-forward layer four times the width.
SIZES = {
    "tiny": (2, 128),
    "mini": (4, 256),
    "small": (4, 512),
    "medium": (8, 512),
    "base": (12, 768),
    "large": (24, 1024),
}

ROBERTAS = ("roberta", "xlm-roberta", "camembert", "data2vec-text")  # One model under several names.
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
    **{family: {"pad_token_id": 1} for family in ROBERTAS},
}
# What a named size takes from the family's released models.
_ROBERTA = {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
_FAMILIES: dict[str, dict[str, Any]] = {"bert": {}, "albert": {}, "roberta": _ROBERTA, "xlm-roberta": _ROBERTA}
# With Google's first weights, these spend the first thousands of steps predicting word frequencies.
_QUICK_STARTERS = ("bert-tiny", "bert-mini")
_NAMED_SIZES: dict[str, dict[str, Any]] = {
    f"{family}-{size}": {
        "model_type": family,
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // 64,
        "quick_start": f"{family}-{size}" in _QUICK_STARTERS,
        **values,
    }
    for family, values in _FAMILIES.items()
    for size, (layers, width) in SIZES.items()
}


def as_google_read_it(values: dict[str, Any]) -> dict[str, Any]:
    """Return a config as the code that wrote TensorFlow's checkpoints read it. Its "gelu" is by tanh."""
    activation = values.get("hidden_act", "gelu")
    return {"type_vocab_size": 16, **values, "hidden_act": "gelu_new" if activation == "gelu" else activation}


class BertArchitecture(Architecture):
    named_sizes: ClassVar = {**_NAMED_SIZES, **{size: _NAMED_SIZES[f"bert-{size}"] for size in SIZES}}

    model_type: Literal["bert", "albert", "roberta", "xlm-roberta", "camembert", "data2vec-text"] = "bert"
    hidden_act: Activation = "gelu"
    hidden_dropout_prob: float = Field(0.1, ge=0, lt=1)
    attention_probs_dropout_prob: float = Field(0.1, ge=0, lt=1)
    type_vocab_size: int = Field(2, ge=1)
    layer_norm_eps: float = Field(1e-12, gt=0)
    # ALBERT's alone.
    embedding_size: int | None = Field(None, ge=1)
    num_hidden_groups: int = Field(1, ge=1)
    inner_group_num: int = Field(1, ge=1)
    classifier_dropout_prob: float = Field(0.0, ge=0, lt=1)
    position_embedding_type: Literal["absolute"] = "absolute"  # Ours would compute another kind wrongly.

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
        if self.num_hidden_groups > self.num_hidden_layers:
            raise ValueError(f"{self.num_hidden_layers} layers cannot use {self.num_hidden_groups} num_hidden_groups")
        return self

    @property
    def is_albert(self) -> bool:
        return self.model_type == "albert"

    @property
    def is_roberta(self) -> bool:
        return self.model_type in ROBERTAS

    @property
    def embedding_width(self) -> int:
        return self.embedding_size or self.hidden_size

    @property
    def first_position(self) -> int:
        """RoBERTa numbers positions from after its padding id."""
        return self.pad_token_id + 1 if self.is_roberta else 0

    @property
    def has_segment_table(self) -> bool:
        return True

    @property
    def drops_attention_output(self) -> bool:
        return True

    @property
    def segment_types(self) -> int:
        return self.type_vocab_size if self.has_segment_table else 1

    @property
    def has_pair_head(self) -> bool:
        return self.model_type in ("bert", "albert")

    @property
    def pair_head_dropout(self) -> float:
        return self.classifier_dropout_prob

    @property
    def word_head(self) -> WordHeadShape:
        return WordHeadShape("gelu" if self.is_roberta else self.hidden_act, self.layer_norm_eps)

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
