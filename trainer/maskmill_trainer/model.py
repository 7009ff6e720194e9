"""BERT with both pretraining heads, on unpadded tokens.

The last layer and the vocabulary projection compute only the rows that a loss reads.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskmill.architecture import Architecture
from maskmill_trainer.attention import Grouping, attend
from maskmill_trainer.batch import Batch

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
    "swish": functional.silu,
}


class Layer(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        width = config.hidden_size
        self.config = config
        self.query, self.key, self.value, self.attention_output = (nn.Linear(width, width) for _ in range(4))
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, hidden: Tensor, context: Tensor, grouping: Grouping) -> Tensor:
        """Advance the rows `hidden` [queries, width], which attend to `context` [tokens, width]."""
        dropout = self.config.attention_probs_dropout_prob if self.training else 0.0
        heads = self.config.num_attention_heads
        attended = attend(self.query(hidden), self.key(context), self.value(context), grouping, heads, dropout)
        hidden = self.attention_norm(hidden + self.dropout(self.attention_output(attended)))
        expanded = _ACTIVATIONS[self.config.hidden_act](self.expand(hidden))
        output: Tensor = self.output_norm(hidden + self.dropout(self.contract(expanded)))
        return output


class Bert(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        width = config.hidden_size
        self.config = config
        self.words = nn.Embedding(config.vocab_size, width)
        self.positions = nn.Embedding(config.max_position_embeddings, width)
        self.segments = nn.Embedding(config.type_vocab_size, width)
        self.embedding_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))
        self.word_transform = nn.Linear(width, width)
        self.word_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.word_bias = nn.Parameter(torch.zeros(config.vocab_size))
        self.pooler = nn.Linear(width, width)
        self.next_sentence = nn.Linear(width, 2)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Word logits [predictions, vocabulary] and next-sentence logits [examples, 2]."""
        hidden = self.words(batch.input_ids) + self.segments(batch.segment_ids) + self.positions(batch.positions)
        hidden = self.dropout(self.embedding_norm(hidden))
        *early, last = self.layers
        for layer in early:
            hidden = layer(hidden, hidden, batch.grouping)
        read = last(hidden.index_select(0, batch.read_rows), hidden, batch.read_grouping)

        masked = self.word_transform(read.index_select(0, batch.masked_rows))
        masked = self.word_norm(_ACTIVATIONS[self.config.hidden_act](masked))
        pooled = torch.tanh(self.pooler(read.index_select(0, batch.first_rows)))
        return functional.linear(masked, self.words.weight, self.word_bias), self.next_sentence(pooled)
