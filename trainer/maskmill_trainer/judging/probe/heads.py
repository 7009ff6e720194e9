"""The heads that fine-tuning puts on an encoder. Each is that of the family's class in `transformers`."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from maskmill.model_files.architecture import Architecture
from maskmill.model_files.architecture.bert import ROBERTAS
from maskmill_trainer.models.dropout import Dropout
from maskmill_trainer.models.encoder import ACTIVATIONS

_DROPOUT = 0.1


class HeadNames(NamedTuple):
    """What `transformers` calls a head's modules. A head that has a norm is shaped as the masked-LM head is."""

    output: str = "classifier"
    dense: str | None = None
    norm: str | None = None
    activation: str | None = None  # After the dense layer, if that is not tanh.


_ROBERTA = HeadNames("classifier.out_proj", "classifier.dense")
_MODERNBERT = HeadNames("classifier", "head.dense", "head.norm")
# By the keys of FAMILIES: the head for a whole text, and that for each word.
HEAD_NAMES = {
    "bert": (HeadNames(dense="bert.pooler.dense"), HeadNames()),
    "albert": (HeadNames(dense="albert.pooler"), HeadNames()),
    **dict.fromkeys((*ROBERTAS, "mpnet", "esm"), (_ROBERTA, HeadNames())),
    "distilbert": (HeadNames(dense="pre_classifier", activation="relu"), HeadNames()),
    "modernbert": (_MODERNBERT, _MODERNBERT),
}


class TaskHead(nn.Module):
    def __init__(self, config: Architecture, for_words: bool, outputs: int, pretrained: Mapping[str, Tensor]) -> None:
        """Make a head. All but its output layer start from the `pretrained` tensors, where those have them."""
        super().__init__()
        self._names = names = HEAD_NAMES[config.model_type][for_words]
        shape, width = config.word_head, config.hidden_size
        self.reads_mean = not for_words and getattr(config, "classifier_pooling", "cls") == "mean"
        self.dense = nn.Linear(width, width, shape.dense_bias) if names.dense else None
        activation = shape.activation if names.norm else names.activation
        self.activation = ACTIVATIONS[activation] if activation else torch.tanh
        self.norm = nn.LayerNorm(width, shape.norm_eps, bias=shape.norm_bias) if names.norm else nn.Identity()
        self.dropout, self.output = Dropout(_DROPOUT), nn.Linear(width, outputs)
        with torch.no_grad():
            for name, weight in self.named_parameters():
                if not name.startswith("output.") and self._exported(name) in pretrained:
                    weight.copy_(pretrained[self._exported(name)])
                elif weight.ndim > 1:
                    weight.normal_(std=config.initializer_range)
                elif name.endswith("bias"):
                    weight.zero_()

    def forward(self, states: Tensor) -> Tensor:
        if self.dense is not None:
            states = self.norm(self.activation(self.dense(states)))
        logits: Tensor = self.output(self.dropout(states))
        return logits

    def _exported(self, name: str) -> str:
        module, kind = name.split(".")
        return f"{getattr(self._names, module)}.{kind}"

    def tensors(self) -> dict[str, Tensor]:
        """Return the weights by their names in `transformers`."""
        return {self._exported(name): weight for name, weight in self.state_dict().items()}
