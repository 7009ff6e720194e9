"""The encoder of ESM-2: BERT's layers with the norms first, and rotary positions."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskmill.model_files.architecture.esm import EsmArchitecture
from maskmill_trainer.models.attention import Grouping, attend, select_rows
from maskmill_trainer.models.dropout import Dropout
from maskmill_trainer.models.encoder import Encoder, Rows, Tokens, layer_products
from maskmill_trainer.models.layer import Layer
from maskmill_trainer.models.neighbours import rotary_aims
from maskmill_trainer.models.rotary import frequencies_of, real_turns, rotated

_UNMASKED_IN_TRAINING = 1 - 0.15 * 0.8  # The share of ESM-2's tokens that were not replaced with a mask.


class EsmLayer(Layer):
    def __init__(self, config: EsmArchitecture) -> None:
        super().__init__()
        width = config.hidden_size
        self.heads, self.attention_dropout = config.num_attention_heads, config.attention_probs_dropout_prob
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.query, self.key, self.value, self.attention_output = (nn.Linear(width, width) for _ in range(4))
        self.feed_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.expand = nn.Linear(width, config.intermediate_size)
        self.contract = nn.Linear(config.intermediate_size, width)
        self.dropout = Dropout(config.hidden_dropout_prob)

    def attention_part(
        self, hidden: Tensor, grouping: Grouping, computed: Tensor | None, *rest: Any
    ) -> tuple[Tensor, Tensor]:
        """`rest` is the rotary turns."""
        (turns,), normed = rest, self.attention_norm(hidden)
        queries = rotated(self.query(select_rows(normed, computed)), select_rows(turns, computed), self.heads)
        keys, dropout = rotated(self.key(normed), turns, self.heads), self.attention_dropout if self.training else 0.0
        return select_rows(hidden, computed), attend(queries, keys, self.value(normed), grouping, self.heads, dropout)

    def dense_part(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = hidden + self.dropout(self.attention_output(attended))
        output: Tensor = hidden + self.dropout(self.contract(functional.gelu(self.expand(self.feed_norm(hidden)))))
        return output


class EsmEncoder(Encoder):
    config: EsmArchitecture
    frequencies: Tensor

    def __init__(self, config: EsmArchitecture) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(EsmLayer(config) for _ in range(config.num_hidden_layers))
        self.final_norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        # They are stored with the weights, as the released models have them rounded to half precision.
        head_width = config.hidden_size // config.num_attention_heads
        self.register_buffer("frequencies", frequencies_of(head_width, config.rope_theta))

    def encode(self, words: Tensor, tokens: Tokens, rows: Rows | None) -> Tensor:
        hidden = self._without_masks(words, tokens) if self.config.token_dropout else words
        turns, last = real_turns(tokens.positions, self.frequencies), len(self.layers) - 1
        for index in range(last):
            hidden = self.run_layer(index, hidden, tokens.grouping, None, turns)
        if rows is None:
            hidden = self.run_layer(last, hidden, tokens.grouping, None, turns)
        else:
            hidden = self.run_layer(last, hidden, rows.grouping, rows.computed, turns).index_select(0, rows.asked)
        states: Tensor = self.final_norm(hidden)
        return states

    @torch.no_grad()
    def look_at_neighbours(self, deviation: float) -> None:
        for index, layer in enumerate(self.layers):
            query, key = rotary_aims(index, self.config.num_attention_heads, self.frequencies)
            layer.get_parameter("query.bias").copy_(query)
            layer.get_parameter("key.bias").copy_(key)

    def _without_masks(self, words: Tensor, tokens: Tokens) -> Tensor:
        """Zero the masks, and scale each document as if it had the share of masks that ESM-2 was trained with."""
        is_shown, owners = tokens.ids.ne(self.config.mask_token_id or 0).float(), (tokens.positions == 0).cumsum(0) - 1
        shown, lengths = (
            torch.zeros_like(is_shown).index_add_(0, owners, each)[owners]
            for each in (is_shown, torch.ones_like(is_shown))
        )
        return words * (is_shown * _UNMASKED_IN_TRAINING * lengths / shown)[:, None]

    def products(self, tokens: Tokens, rows: Rows) -> int:
        return layer_products(self.config, len(self.layers), tokens, rows)
