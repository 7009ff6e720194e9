"""Sentence pairs: guess whether the second follows the first, or for ALBERT's data whether the two are in order."""

import torch
from torch import Tensor, nn

from maskmill.data.examples import Examples
from maskmill.model_files.architecture import Architecture
from maskmill.numeric.arrays import Array
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.models.dropout import Dropout
from maskmill_trainer.objectives.cross_entropy import cross_entropy
from maskmill_trainer.objectives.objective import Objective, Scored


class NextSentence(Objective):
    title = "next-sentence head"

    def __init__(self, config: Architecture) -> None:
        super().__init__(config)
        self.pooler = nn.Linear(config.hidden_size, config.hidden_size)
        self.dropout = Dropout(config.pair_head_dropout)
        self.classifier = nn.Linear(config.hidden_size, 2)

    @staticmethod
    def applies(config: Architecture, pairs: bool) -> bool:
        return pairs and config.has_pair_head

    @staticmethod
    def rows(documents: Examples) -> Array:
        return documents.token_offsets[:-1]

    def forward(self, states: Tensor, word_table: Tensor, seen: Batch) -> Tensor:
        """Return logits [examples, 2]."""
        logits: Tensor = self.classifier(self.dropout(torch.tanh(self.pooler(states))))
        return logits

    def score(self, output: Tensor, batch: Batch) -> Scored | None:
        labels = batch.next_sentence_labels
        return None if labels is None else Scored(*cross_entropy(output, labels))

    def total_weight(self, batch: Batch) -> float:
        return batch.examples
