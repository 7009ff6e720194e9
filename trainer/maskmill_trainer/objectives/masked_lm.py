"""Masked language modelling: guess the tokens that were masked."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskmill.data.examples import Examples
from maskmill.model_files.architecture import Architecture
from maskmill.numeric.arrays import Array
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.models.encoder import ACTIVATIONS
from maskmill_trainer.objectives.cross_entropy import cross_entropy
from maskmill_trainer.objectives.objective import Objective, Scored

WORD_BIAS = "heads.masked_lm.bias"


class MaskedLM(Objective):
    title = "masked-LM head"

    def __init__(self, config: Architecture) -> None:
        super().__init__(config)
        shape, width = config.word_head, config.embedding_width
        self.transform = nn.Linear(config.hidden_size, width, shape.dense_bias)
        self.activation = ACTIVATIONS[shape.activation]
        self.norm = nn.LayerNorm(width, shape.norm_eps, bias=shape.norm_bias)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size)) if shape.output_bias else None

    @staticmethod
    def rows(documents: Examples) -> Array:
        return documents.masked_indices

    def forward(self, states: Tensor, word_table: Tensor, seen: Batch) -> Tensor:
        """Return logits [predictions, vocabulary]."""
        return functional.linear(self.norm(self.activation(self.transform(states))), word_table, self.bias)

    def score(self, output: Tensor, batch: Batch) -> Scored:
        return Scored(*cross_entropy(output, batch.masked_lm_ids), batch.loss_weights)

    def total_weight(self, batch: Batch) -> float:
        return len(batch.masked_lm_ids) if batch.loss_weights is None else float(batch.loss_weights.double().sum())

    def products(self, rows: int) -> int:
        return super().products(rows) + rows * self.config.embedding_width * self.config.vocab_size
