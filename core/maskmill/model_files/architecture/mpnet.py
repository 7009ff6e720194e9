"""The shape of MPNet: RoBERTa without segments, whose attention has a learned bias for each distance."""

from typing import Any, ClassVar, Literal, Self

from maskmill.errors import InputError
from maskmill.model_files.architecture.bert import BertArchitecture
from maskmill.phrases import Phrase
from maskmill.tokenizer.info import SpecialIds


class MPNetArchitecture(BertArchitecture):
    named_sizes: ClassVar = {}
    biases_attention: ClassVar = True

    model_type: Literal["mpnet"] = "mpnet"  # type: ignore[assignment]
    # `transformers` computes with these two, whatever the config says.
    pad_token_id: Literal[1] = 1
    relative_attention_num_buckets: Literal[32] = 32

    @property
    def is_roberta(self) -> bool:
        return True

    @property
    def has_segment_table(self) -> bool:
        return False

    def as_config(self) -> dict[str, Any]:
        return {key: value for key, value in super().as_config().items() if key != "type_vocab_size"}

    def with_vocabulary(self, size: int, special: SpecialIds | None) -> Self:
        if special and special.pad != self.pad_token_id:
            raise InputError(
                f"`transformers` runs MPNet only with padding id 1, and the data's is {special.pad}.",
                Phrase("Make the vocabulary with {algorithm}, which has that id.", algorithm="bpe"),
            )
        return super().with_vocabulary(size, special)
