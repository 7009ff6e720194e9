"""The shape of DistilBERT: BERT without segments, and with other names for its settings."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from maskmill.model_files.architecture.bert import BertArchitecture

_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}
_NOT_ITS_KEYS = ("type_vocab_size", "layer_norm_eps", "position_embedding_type")


class DistilArchitecture(BertArchitecture):
    named_sizes: ClassVar = {}

    model_type: Literal["distilbert"] = "distilbert"  # type: ignore[assignment]
    num_hidden_layers: int = Field(6, ge=1)
    sinusoidal_pos_embds: bool = False  # It tells only how the table of positions started.
    qa_dropout: float = Field(0.1, ge=0, lt=1)
    seq_classif_dropout: float = Field(0.2, ge=0, lt=1)

    @model_validator(mode="before")
    @classmethod
    def _read_its_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {_KEYS.get(key, key): value for key, value in values.items() if key not in _NOT_ITS_KEYS}

    @property
    def has_segment_table(self) -> bool:
        return False

    @property
    def drops_attention_output(self) -> bool:
        return False

    def as_config(self) -> dict[str, Any]:
        theirs = {ours: key for key, ours in _KEYS.items()}
        return {theirs.get(key, key): value for key, value in super().as_config().items() if key not in _NOT_ITS_KEYS}

    def with_dropout(self, rate: float | None) -> Self:
        keys = ("hidden_dropout_prob", "attention_probs_dropout_prob")
        return self if rate is None else self.model_copy(update=dict.fromkeys(keys, rate))
