"""The shape of ModernBERT and its kin."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from maskmill.model_files.architecture.base import Activation, Architecture, WordHeadShape

# Layers, width and feed-forward width. base and large are ModernBERT's; mini to medium are Ettin's 17M, 32M and 68M.
_SIZES = {
    "tiny": (4, 128, 192),
    "mini": (7, 256, 384),
    "small": (10, 384, 576),
    "medium": (19, 512, 768),
    "base": (22, 768, 1152),
    "large": (28, 1024, 2624),
}
_NAMED_SIZES: dict[str, dict[str, Any]] = {
    f"modernbert-{name}": {
        "model_type": "modernbert",
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": width // 64,
    }
    for name, (layers, width, inner) in _SIZES.items()
}
# For a few minutes on a CPU. On short examples, local attention only costs time.
_NAMED_SIZES["modernbert-micro"] = {
    **_NAMED_SIZES["modernbert-tiny"],
    "num_hidden_layers": 2,
    "global_attn_every_n_layers": 1,
    "global_rope_theta": 10_000.0,
}
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"


class ModernArchitecture(Architecture):
    named_sizes: ClassVar = _NAMED_SIZES

    model_type: Literal["modernbert"] = "modernbert"
    num_hidden_layers: int = Field(22, ge=1, le=10_000)
    intermediate_size: int = Field(1152, ge=1)
    max_position_embeddings: int = Field(8192, ge=1)
    hidden_activation: Activation = "gelu"
    classifier_activation: Activation = "gelu"
    classifier_pooling: Literal["cls", "mean"] = "mean"  # For whoever fine-tunes it.
    initializer_cutoff_factor: float = Field(2.0, gt=0)
    norm_eps: float = Field(1e-5, gt=0)
    norm_bias: bool = False
    attention_bias: bool = False
    mlp_bias: bool = False
    classifier_bias: bool = False
    decoder_bias: bool = True
    attention_dropout: float = Field(0.0, ge=0, lt=1)
    embedding_dropout: float = Field(0.0, ge=0, lt=1)
    mlp_dropout: float = Field(0.0, ge=0, lt=1)
    local_attention: int = Field(128, ge=2)
    global_attn_every_n_layers: int = Field(3, ge=1)
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None
    global_rope_theta: float = Field(160_000.0, gt=0)
    local_rope_theta: float = Field(10_000.0, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _read_either_spelling(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Read the rotary bases from rope_parameters too, which is where `transformers` 5 writes them."""
        given = {key: value for key, value in values.items() if value is not None}
        ropes = given.get("rope_parameters", {})
        if not isinstance(ropes, dict) or "rope_scaling" in given or given.get("is_causal"):
            raise ValueError("scaled rotary positions and causal attention are not supported")
        for kind, key in ((_GLOBAL, "global_rope_theta"), (_LOCAL, "local_rope_theta")):
            rope = ropes.get(kind) or {}
            if not isinstance(rope, dict) or rope.get("rope_type", "default") != "default":
                raise ValueError("scaled rotary positions are not supported")
            if "rope_theta" in rope:
                given[key] = rope["rope_theta"]
        return given

    @model_validator(mode="after")
    def _check_layers(self) -> Self:
        if len(self.is_local) != self.num_hidden_layers:
            raise ValueError(f"layer_types has {len(self.is_local)} of the {self.num_hidden_layers} layers")
        if self.hidden_size // self.num_attention_heads % 2:
            raise ValueError("rotary positions need heads of an even width")
        return self

    @property
    def is_local(self) -> list[bool]:
        """For each layer, whether it attends only to near tokens."""
        if self.layer_types:
            return [kind == _LOCAL for kind in self.layer_types]
        return [bool(layer % self.global_attn_every_n_layers) for layer in range(self.num_hidden_layers)]

    @property
    def usual_recipe(self) -> str:
        return "modernbert"

    @property
    def reach(self) -> int:
        """How far a token of a local layer sees to either side."""
        return self.local_attention // 2

    @property
    def word_head(self) -> WordHeadShape:
        return WordHeadShape(
            self.classifier_activation, self.norm_eps, self.classifier_bias, self.norm_bias, self.decoder_bias
        )
