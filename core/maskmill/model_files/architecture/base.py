"""What the shapes of all our models have in common, and whether one fits a dataset."""

from typing import Any, ClassVar, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.tokenizer.info import SpecialIds

Activation = Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu", "swish"]


class WordHeadShape(NamedTuple):
    """The shape of a family's masked-LM head: a dense layer, an activation, a norm, and the tied projection."""

    activation: Activation
    norm_eps: float
    dense_bias: bool = True
    norm_bias: bool = True
    output_bias: bool = True


class Architecture(BaseModel):
    """The shape of a model, with the keys and defaults of its `transformers` config. Each family has a subclass."""

    model_config = ConfigDict(frozen=True)
    named_sizes: ClassVar[dict[str, dict[str, Any]]] = {}  # The config's values for each name that `model` takes.
    biases_attention: ClassVar[bool] = False  # Whether a learned bias is added to attention's scores.

    model_type: str
    vocab_size: int = Field(ge=1)
    hidden_size: int = Field(768, ge=1)
    num_hidden_layers: int = Field(12, ge=1)
    num_attention_heads: int = Field(12, ge=1)
    intermediate_size: int = Field(3072, ge=1)
    max_position_embeddings: int = Field(512, ge=1)
    initializer_range: float = Field(0.02, gt=0)
    pad_token_id: int = Field(0, ge=0)
    # Other values of these make a model that ours would compute wrongly.
    tie_word_embeddings: Literal[True] = True
    is_decoder: Literal[False] = False
    # These describe a task's head. They are written only beside such a head, and so are not in `as_config`.
    id2label: Any = Field(None, exclude=True)
    label2id: Any = Field(None, exclude=True)
    problem_type: Any = Field(None, exclude=True)
    quick_start: bool = Field(False, exclude=True)  # Whether a named size asks for its family's quicker first weights.

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"hidden_size {self.hidden_size} does not divide into {self.num_attention_heads} heads")
        return self

    @property
    def first_position(self) -> int:
        """The row of the table of positions that a document's first token takes."""
        return 0

    @property
    def max_length(self) -> int:
        return self.max_position_embeddings - self.first_position

    @property
    def embedding_width(self) -> int:
        return self.hidden_size

    @property
    def segment_types(self) -> int:
        return 1

    @property
    def has_pair_head(self) -> bool:
        """Whether the family's `transformers` class has a head for sentence pairs."""
        return False

    @property
    def usual_recipe(self) -> str | None:
        """What `run` prepares for it, if not the default recipe."""
        return None if self.has_pair_head else "roberta"

    @property
    def pair_head_dropout(self) -> float:
        return 0.0

    @property
    def word_head(self) -> WordHeadShape:
        return WordHeadShape("gelu", 1e-12)

    def as_config(self) -> dict[str, Any]:
        return self.model_dump()

    def task_config(self) -> dict[str, Any]:
        values = {"id2label": self.id2label, "label2id": self.label2id, "problem_type": self.problem_type}
        return {key: value for key, value in values.items() if value}

    def with_dropout(self, rate: float | None) -> Self:
        keys = [key for key in self.as_config() if "dropout" in key]
        return self if rate is None else self.model_copy(update=dict.fromkeys(keys, rate))

    def with_room_for(self, vocab_size: int = 0, length: int = 0) -> Self:
        tables = {
            "vocab_size": max(self.vocab_size, vocab_size),
            "max_position_embeddings": max(self.max_length, length) + self.first_position,
        }
        return self.model_copy(update=tables)

    def with_vocabulary(self, size: int, special: SpecialIds | None) -> Self:
        """Return the shape for other tokens. The length stays, even if positions count from the padding id."""
        changed = self.model_copy(
            update={"vocab_size": size, "pad_token_id": special.pad if special else self.pad_token_id}
        )
        return changed.model_copy(update={"max_position_embeddings": self.max_length + changed.first_position})

    def require_fit(self, vocab_size: int, length: int, pairs: bool, trained: bool = False) -> None:
        """Refuse data that would index past one of the model's tables. A larger table is harmless."""
        if self.vocab_size < vocab_size:
            remedy = (
                Phrase("train with {grow_vocab}", grow_vocab=True) if trained else "raise vocab_size in the config"
            )
            raise InputError(
                f"The model has {self.vocab_size:,} tokens and the data has {vocab_size:,}.",
                Phrase("Prepare the data with the model's tokenizer, or {}.", remedy),
            )
        if self.max_length < length:
            remedy = "raise max_position_embeddings in the config"
            if trained:
                remedy = Phrase("train with {grow_positions}", grow_positions=True)
            raise InputError(
                f"The model has {self.max_length} positions and the data has length {length}.",
                Phrase("Prepare it with {max_seq_length} or less, or {}.", remedy, max_seq_length=self.max_length),
            )
        if pairs and not (self.has_pair_head and self.segment_types >= 2):
            lack = "1 segment type" if self.has_pair_head else "no head for them"
            raise InputError(
                f"The data has sentence pairs, and this {self.model_type} model has {lack}.",
                Phrase("Prepare the data with {recipe}, or use another model.", recipe=self.usual_recipe or "roberta"),
            )
