"""Masked language modelling: guess the tokens that were masked."""

from math import inf

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskmill.data.examples import Examples
from maskmill.model_files.architecture import Architecture
from maskmill.numeric.arrays import Array
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.data.candidates import Candidates
from maskmill_trainer.models.compiling import Compiler, uncompiled
from maskmill_trainer.models.encoder import ACTIVATIONS
from maskmill_trainer.objectives.cross_entropy import cross_entropy
from maskmill_trainer.objectives.fused_loss import FusedLoss
from maskmill_trainer.objectives.objective import Objective, Scored

WORD_BIAS = "heads.masked_lm.bias"
_ALIGNMENT = 64  # A GPU's fastest matrix kernels need sizes that are multiples of this.


class MaskedLM(Objective):
    title = "masked-LM head"

    def __init__(self, config: Architecture) -> None:
        super().__init__(config)
        shape, width = config.word_head, config.embedding_width
        self.transform = nn.Linear(config.hidden_size, width, shape.dense_bias)
        self.activation = ACTIVATIONS[shape.activation]
        self.norm = nn.LayerNorm(width, shape.norm_eps, bias=shape.norm_bias)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size)) if shape.output_bias else None
        self._fused_loss = FusedLoss(uncompiled)

    @staticmethod
    def rows(documents: Examples) -> Array:
        return documents.masked_indices

    def forward(self, states: Tensor, word_table: Tensor, seen: Batch) -> Tensor:
        """Return logits [predictions, vocabulary]. Training on a GPU adds columns of minus infinity, to align it."""
        states, size = self.norm(self.activation(self.transform(states))), len(word_table)
        if candidates := seen.candidates:
            bias = 0 if self.bias is None else self.bias.index_select(0, candidates.ids)
            return functional.linear(states, word_table.index_select(0, candidates.ids), bias - candidates.log_chances)
        if not seen.tokens.grouping.is_for_gpu:
            return functional.linear(states, word_table, self.bias)
        padding = -size % _ALIGNMENT
        bias = functional.pad(word_table.new_zeros(size) if self.bias is None else self.bias, (0, padding), value=-inf)
        logits = functional.linear(states, functional.pad(word_table, (0, 0, 0, padding)), bias)
        return logits if self.training else logits[:, :size]

    def score(self, output: Tensor, batch: Batch) -> Scored:
        if batch.candidates:
            return Scored(*_among_candidates(output, batch.candidates), batch.loss_weights)
        loss = self._fused_loss if batch.tokens.grouping.is_for_gpu else cross_entropy
        return Scored(*loss(output, batch.masked_lm_ids), batch.loss_weights)

    def compile_with(self, compiler: Compiler) -> None:
        self._fused_loss = FusedLoss(compiler)

    def total_weight(self, batch: Batch) -> float:
        return len(batch.masked_lm_ids) if batch.loss_weights is None else float(batch.loss_weights.double().sum())

    def products(self, rows: int) -> int:
        return super().products(rows) + rows * self.config.embedding_width * self.config.vocab_size


def _among_candidates(logits: Tensor, candidates: Candidates) -> tuple[Tensor, Tensor]:
    """Return losses with the gradient of this choice, and the values that it suggests for the whole vocabulary."""
    losses, right = cross_entropy(logits, candidates.answers)
    odds_against = losses.detach().double().expm1() / candidates.log_chances[candidates.answers].exp()
    return losses + (odds_against.log1p().float() - losses.detach()), right
