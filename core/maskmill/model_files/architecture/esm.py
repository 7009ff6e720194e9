"""The shape of ESM-2, the encoder for proteins."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from maskmill.model_files.architecture.base import Architecture, WordHeadShape
from maskmill.tokenizer.info import SpecialIds

# Layers, width and heads. small to large are ESM-2's 8M, 35M, 150M and 650M.
_SIZES = {
    "tiny": (2, 128, 4),
    "mini": (4, 256, 8),
    "small": (6, 320, 20),
    "medium": (12, 480, 20),
    "base": (30, 640, 20),
    "large": (33, 1280, 20),
}
_NAMED_SIZES: dict[str, dict[str, Any]] = {
    f"esm-{name}": {
        "model_type": "esm",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": heads,
        "position_embedding_type": "rotary",
        "layer_norm_eps": 1e-5,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
    }
    for name, (layers, width, heads) in _SIZES.items()
}


class EsmArchitecture(Architecture):
    named_sizes: ClassVar = _NAMED_SIZES

    model_type: Literal["esm"] = "esm"
    max_position_embeddings: int = Field(1026, ge=1)
    hidden_dropout_prob: float = Field(0.1, ge=0, lt=1)
    attention_probs_dropout_prob: float = Field(0.1, ge=0, lt=1)
    layer_norm_eps: float = Field(1e-12, gt=0)
    rope_theta: float = Field(10_000.0, gt=0)
    token_dropout: bool = False  # A mask's embedding is zero, and the others are scaled up to make up for it.
    mask_token_id: int | None = Field(None, ge=0)
    position_embedding_type: str = "absolute"
    emb_layer_norm_before: bool = False
    is_folding_model: bool = False

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if value is not None}

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.position_embedding_type != "rotary" or self.emb_layer_norm_before or self.is_folding_model:
            raise ValueError("of the ESM models, only ESM-2 is supported, and not ESM-1 or ESMFold")
        if self.hidden_size // self.num_attention_heads % 2:
            raise ValueError("rotary positions need heads of an even width")
        if self.token_dropout and self.mask_token_id is None:
            raise ValueError("token_dropout needs a mask_token_id")
        return self

    @property
    def usual_recipe(self) -> str:
        return "protein"

    @property
    def word_head(self) -> WordHeadShape:
        return WordHeadShape("gelu", self.layer_norm_eps)

    def with_dropout(self, rate: float | None) -> Self:
        return super().with_dropout(rate).model_copy(update={"token_dropout": self.token_dropout})

    def with_vocabulary(self, size: int, special: SpecialIds | None) -> Self:
        changed = super().with_vocabulary(size, special)
        return changed.model_copy(update={"mask_token_id": special.mask}) if special else changed
