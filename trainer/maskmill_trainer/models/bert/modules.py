"""BERT, ALBERT and RoBERTa with their pretraining heads, on unpadded tokens.

The last layer and the vocabulary projection compute only the rows that a loss reads.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from maskmill.model_files.architecture import BertArchitecture
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.models.attention import Grouping, attend
from maskmill_trainer.models.dropout import Dropout
from maskmill_trainer.objectives.tied_words import look_up

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
    "swish": functional.silu,
}


class Layer(nn.Module):
    def __init__(self, config: BertArchitecture) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads, self.attention_dropout = config.num_attention_heads, config.attention_probs_dropout_prob
        self.query, self.key, self.value, self.attention_output = (nn.Linear(width, width) for _ in range(4))
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.activation = ACTIVATIONS[config.hidden_act]
        self.contract = nn.Linear(config.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.output_dropout = Dropout(0.0 if config.is_albert else config.hidden_dropout_prob)
        self.dense_part: Callable[[Layer, Tensor, Tensor], Tensor] = Layer._dense_part

    def forward(self, hidden: Tensor, context: Tensor, grouping: Grouping) -> Tensor:
        """Advance the rows `hidden` [queries, width], which attend to `context` [tokens, width]."""
        dropout = self.attention_dropout if self.training else 0.0
        attended = attend(self.query(hidden), self.key(context), self.value(context), grouping, self.heads, dropout)
        return self.dense_part(self, hidden, attended)

    def _dense_part(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self.attention_norm(hidden + self.dropout(self.attention_output(attended)))
        expanded = self.activation(self.expand(hidden))
        output: Tensor = self.output_norm(hidden + self.output_dropout(self.contract(expanded)))
        return output


class Encoder(nn.Module):
    def __init__(self, config: BertArchitecture, pairs: bool) -> None:
        """Without `pairs` there is no sentence head."""
        super().__init__()
        width, narrow = config.hidden_size, config.embedding_width
        self.config, self.pairs = config, pairs
        self.recompute_layers = False
        self.carried: dict[str, Tensor] = {}  # A checkpoint's tensors that we do not train, by exported name.
        self.words = nn.Embedding(config.vocab_size, narrow)
        self.positions = nn.Embedding(config.max_position_embeddings, narrow)
        self.segments = nn.Embedding(config.type_vocab_size, narrow)
        self.embedding_norm = nn.LayerNorm(narrow, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.widen = nn.Linear(narrow, width) if config.is_albert else nn.Identity()
        self.layers = nn.ModuleList(Layer(config) for _ in set(config.layer_order))
        self.word_transform = nn.Linear(width, narrow)
        self.word_activation = ACTIVATIONS["gelu" if config.is_roberta else config.hidden_act]
        self.word_norm = nn.LayerNorm(narrow, config.layer_norm_eps)
        self.word_bias = nn.Parameter(torch.zeros(config.vocab_size))
        if pairs:
            self.pooler = nn.Linear(width, width)
            self.sentence_dropout = Dropout(config.classifier_dropout_prob)
            self.next_sentence = nn.Linear(width, 2)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Word logits [predictions, vocabulary] and sentence logits [examples, 2]."""
        positions = self.positions(batch.positions + self.config.first_position)
        words, table = look_up(self.words, batch.input_ids)
        hidden = words + self.segments(batch.segment_ids) + positions
        hidden = self.widen(self.dropout(self.embedding_norm(hidden)))
        *early, last = self.config.layer_order
        for index in early:
            hidden = self._layer(index, hidden, hidden, batch.grouping)
        read = self._layer(last, hidden.index_select(0, batch.read_rows), hidden, batch.read_grouping)

        masked = self.word_norm(self.word_activation(self.word_transform(read.index_select(0, batch.masked_rows))))
        word_logits = functional.linear(masked, table, self.word_bias)
        if not self.pairs:
            return word_logits, None
        pooled = torch.tanh(self.pooler(read.index_select(0, batch.first_rows)))
        return word_logits, self.next_sentence(self.sentence_dropout(pooled))

    def _layer(self, index: int, hidden: Tensor, context: Tensor, grouping: Grouping) -> Tensor:
        layer: Callable[[Tensor, Tensor, Grouping], Tensor] = self.layers[index]
        if self.recompute_layers and self.training:
            layer = partial(checkpoint, layer, use_reentrant=False)
        return layer(hidden, context, grouping)
