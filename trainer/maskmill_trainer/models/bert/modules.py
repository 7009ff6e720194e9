"""The encoder of BERT, ALBERT, RoBERTa and DistilBERT."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskmill.model_files.architecture.bert import BertArchitecture
from maskmill_trainer.models.attention import Grouping, attend, select_rows
from maskmill_trainer.models.dropout import Dropout
from maskmill_trainer.models.encoder import ACTIVATIONS, Encoder, Rows, Tokens, draw_weights, layer_products
from maskmill_trainer.models.layer import Layer
from maskmill_trainer.models.neighbours import aim_at_waves, position_waves


class BertLayer(Layer):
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
        self.dropout = Dropout(config.hidden_dropout_prob if config.drops_attention_output else 0.0)
        self.output_dropout = Dropout(0.0 if config.is_albert else config.hidden_dropout_prob)

    def attention_part(
        self, hidden: Tensor, grouping: Grouping, computed: Tensor | None, *rest: Any
    ) -> tuple[Tensor, Tensor]:
        """`rest` is the bias of the scores, if there is one."""
        own = select_rows(hidden, computed)
        if not grouping.is_for_gpu:
            queries, keys, values = self.query(own), self.key(hidden), self.value(hidden)
        elif computed is None:
            queries, keys, values = _in_one_product(hidden, self.query, self.key, self.value)
        else:
            queries, (keys, values) = self.query(own), _in_one_product(hidden, self.key, self.value)
        dropout = self.attention_dropout if self.training else 0.0
        return own, attend(queries, keys, values, grouping, self.heads, dropout, *rest)

    def dense_part(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = self.attention_norm(hidden + self.dropout(self.attention_output(attended)))
        expanded = self.activation(self.expand(hidden))
        output: Tensor = self.output_norm(hidden + self.output_dropout(self.contract(expanded)))
        return output


def _in_one_product(hidden: Tensor, *projections: nn.Linear) -> tuple[Tensor, ...]:
    """Apply several projections at once. Their weights stay apart, as files and LAMB's trust ratios have them."""
    weight, bias = torch.cat([each.weight for each in projections]), torch.cat([each.bias for each in projections])
    return functional.linear(hidden, weight, bias).chunk(len(projections), dim=1)


class BertEncoder(Encoder):
    config: BertArchitecture

    def __init__(self, config: BertArchitecture) -> None:
        super().__init__(config)
        width, narrow = config.hidden_size, config.embedding_width
        self.words = nn.Embedding(config.vocab_size, narrow)
        self.positions = nn.Embedding(config.max_position_embeddings, narrow)
        self.segments = nn.Embedding(config.type_vocab_size, narrow) if config.has_segment_table else None
        self.embedding_norm = nn.LayerNorm(narrow, config.layer_norm_eps)
        self.dropout = Dropout(config.hidden_dropout_prob)
        self.widen = nn.Linear(narrow, width) if config.is_albert else nn.Identity()
        self.layers = nn.ModuleList(BertLayer(config) for _ in set(config.layer_order))

    def embedded(self, words: Tensor, tokens: Tokens) -> Tensor:
        """Return the first layer's input."""
        positions = self.positions(tokens.positions + self.config.first_position)
        if self.segments is not None:
            words = words + self.segments(tokens.segment_ids)
        hidden: Tensor = self.widen(self.dropout(self.embedding_norm(words + positions)))
        return hidden

    def encode(self, words: Tensor, tokens: Tokens, rows: Rows | None) -> Tensor:
        hidden = self.embedded(words, tokens)
        *early, last = self.config.layer_order
        for index in early:
            hidden = self.run_layer(index, hidden, tokens.grouping, None)
        if rows is None:
            return self.run_layer(last, hidden, tokens.grouping, None)
        return self.run_layer(last, hidden, rows.grouping, rows.computed).index_select(0, rows.asked)

    def products(self, tokens: Tokens, rows: Rows) -> int:
        config = self.config
        widening = len(tokens.ids) * config.embedding_width * config.hidden_size if config.is_albert else 0
        return widening + layer_products(config, len(config.layer_order), tokens, rows)

    @property
    def features_for_places(self) -> int:
        config = self.config
        return min(32, config.embedding_width // 4, config.hidden_size // config.num_attention_heads) // 2 * 2

    @torch.no_grad()
    def look_at_neighbours(self, deviation: float) -> None:
        """The first features hold waves of position and nothing else, and no layer writes to them at first."""
        if not (count := self.features_for_places):
            return
        self.words.weight[:, :count] = self.positions.weight[:] = 0
        self.positions.weight[:, :count] = deviation * position_waves(len(self.positions.weight), count)
        if self.segments is not None:
            self.segments.weight.mul_(deviation)[:, :count] = 0
        if isinstance(self.widen, nn.Linear):
            self.widen.weight.mul_(2)[:count] = torch.eye(count, self.config.embedding_width)
        for index, layer in enumerate(self.layers):
            queries, keys, values = (layer.get_parameter(f"{name}.weight") for name in ("query", "key", "value"))
            aim_at_waves(queries, keys, index, self.config.num_attention_heads, count)
            values[:, :count] = 0
            for name in ("attention_output.weight", "contract.weight"):
                layer.get_parameter(name)[:count] = 0

    @torch.no_grad()
    def initialise(self, model: nn.Module) -> None:
        """Draw the first weights. A quick start has attention look at neighbours, which takes long to learn otherwise.

        Positions then start as waves, so near ones are alike, and keys start equal to queries, so like attends to
        like. Weights are scaled to keep the gain that they have at BERT-base's width.
        """
        if not self.config.quick_start:
            super().initialise(model)
            return
        length, width = self.positions.weight.shape
        deviation = self.config.initializer_range * math.sqrt(768 / width)
        draw_weights(model, lambda _: deviation)
        angles = torch.outer(torch.arange(length), 100 ** -torch.linspace(0, 1, width // 2))
        self.positions.weight.copy_(torch.cat([angles.sin(), angles.cos()], dim=1) * deviation * math.sqrt(2))
        for layer in self.layers:
            layer.get_parameter("key.weight").copy_(layer.get_parameter("query.weight"))
