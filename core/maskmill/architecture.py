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


class Architecture(BaseModel):
    """The keys and defaults of a `transformers` BERT config."""

    model_config = ConfigDict(frozen=True)

    model_type: Literal["bert"] = "bert"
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
    # Other values of these make a model that ours would compute wrongly.
    position_embedding_type: Literal["absolute"] = "absolute"
    tie_word_embeddings: Literal[True] = True
    is_decoder: Literal[False] = False

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"hidden_size {self.hidden_size} does not divide into {self.num_attention_heads} heads")
        return self

    @classmethod
    def read(cls, path: Path, **defaults: Any) -> Self:
        try:
            return cls.model_validate({**defaults, **read_json_object(path)})
        except ValidationError as error:
            fault = error.errors()[0]
            place = f", {fault['loc'][0]}" if fault["loc"] else ""
            found = f" (it is {fault['input']!r})" if place and fault["type"] != "missing" else ""
            raise InputError(f"{path}{place}: {fault['msg']}{found}. Give the config of a BERT encoder.") from None

    @classmethod
    def named(cls, model: str | None, vocab_size: int, length: int, pairs: bool) -> Self:
        """A named size or a config file, made for this vocabulary and length unless the file says otherwise."""
        model = model or DEFAULT_SIZE
        fitted: dict[str, Any] = {"vocab_size": vocab_size, "max_position_embeddings": max(512, length)}
        if model.lower() in SIZES:
            layers, width = SIZES[model.lower()]
            shape = {"num_attention_heads": width // 64, "intermediate_size": 4 * width}
            return cls(num_hidden_layers=layers, hidden_size=width, **shape, **fitted)
        if not local_path(model).is_file():
            raise InputError(
                f"--model {model} is not a size ({', '.join(SIZES)}) or a config file. To start from weights, use "
                "--init-checkpoint."
            )
        config = cls.read(local_path(model), **fitted)
        config.require_fit(vocab_size, length, pairs)
        return config

    def require_fit(self, vocab_size: int, length: int, pairs: bool) -> None:
        """Refuse data that would index past one of the model's tables. A larger table is harmless."""
        if self.vocab_size < vocab_size:
            raise InputError(
                f"The model has {self.vocab_size:,} tokens and the data has {vocab_size:,}. Prepare the data with "
                "the model's tokenizer, or raise vocab_size in the config."
            )
        if self.max_position_embeddings < length:
            raise InputError(
                f"The model has {self.max_position_embeddings} positions and the data has length {length}. Prepare "
                f"it with --max-seq-length {self.max_position_embeddings} or less."
            )
        if pairs and self.type_vocab_size < 2:
            raise InputError("The model has 1 segment type and sentence pairs need 2. Use a model that has 2.")
