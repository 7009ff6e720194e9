"""The encoder of ModernBERT."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskmill.model_files.architecture.modernbert import ModernArchitecture
from maskmill_trainer.models.attention import Grouping, Spans, attend, attend_by_flash, select_rows
from maskmill_trainer.models.dropout import Dropout
from maskmill_trainer.models.encoder import ACTIVATIONS, Encoder, Rows, Tokens, draw_weights
from maskmill_trainer.models.layer import Layer
from maskmill_trainer.models.modernbert.local_attention import attend_locally, window_mask
from maskmill_trainer.models.neighbours import rotary_aims
from maskmill_trainer.models.rotary import frequencies_of, real_turns, rotated

_OUTPUTS = ("attention_output.weight", "contract.weight", "transform.weight")


def rotations(tokens: Tokens, head_width: int, base: float) -> Tensor:
    """Return the rotary turn of each token, as complex [tokens, 1, head_width / 2].

    For a GPU it is real [tokens, 1, head_width], the cosines and then the sines, as complex numbers do not compile.
    """
    frequencies = frequencies_of(head_width, base, tokens.positions.device)
    if tokens.grouping.is_for_gpu:
        return real_turns(tokens.positions, frequencies)
    angles = tokens.positions[:, None, None].float() * frequencies
    return torch.complex(angles.cos(), angles.sin())


class ModernLayer(Layer):
    def __init__(self, config: ModernArchitecture, index: int) -> None:
        super().__init__()
        width, norm = config.hidden_size, partial(nn.LayerNorm, eps=config.norm_eps, bias=config.norm_bias)
        self.heads, self.reach = config.num_attention_heads, config.reach if config.is_local[index] else None
        self.attention_norm = norm(width) if index else nn.Identity()  # The embeddings have just been normalised.
        self.qkv = nn.Linear(width, 3 * width, config.attention_bias)
        self.attention_output = nn.Linear(width, width, config.attention_bias)
        self.attention_dropout = Dropout(config.attention_dropout)
        self.feed_norm = norm(width)
        self.expand = nn.Linear(width, 2 * config.intermediate_size, config.mlp_bias)
        self.activation, self.dropout = ACTIVATIONS[config.hidden_activation], Dropout(config.mlp_dropout)
        self.contract = nn.Linear(config.intermediate_size, width, config.mlp_bias)

    def attention_part(
        self, hidden: Tensor, grouping: Grouping, computed: Tensor | None, *rest: Any
    ) -> tuple[Tensor, Tensor]:
        """`rest` is the rotary turns, and the `window_mask` where one is needed. A local layer has all as queries."""
        (turns, window), dropout = rest, self.attention_dropout.p if self.training else 0.0
        normed, asking = self.attention_norm(hidden), None if self.reach else computed
        if grouping.is_for_gpu:
            queries, keys, values = self.qkv(normed).chunk(3, dim=1)
            queries, keys = rotated(queries, turns, self.heads), rotated(keys, turns, self.heads)
            queries = select_rows(queries, asking)
        else:
            keys, values = self._project(normed, 1, turns), self._project(normed, 2, None)
            queries = self._project(select_rows(normed, asking), 0, select_rows(turns, asking))
        if not self.reach:
            attended = attend(queries, keys, values, grouping, self.heads, dropout)
        elif isinstance(grouping, Spans):
            attended = attend_by_flash(queries, keys, values, grouping, self.heads, dropout, self.reach)
        else:
            attended = attend_locally(queries, keys, values, window, self.heads, dropout)
        if self.reach:
            attended = select_rows(attended, computed)
        return select_rows(hidden, computed), attended

    def _project(self, normed: Tensor, part: int, turns: Tensor | None) -> Tensor:
        """Return the queries, keys or values, which are parts 0, 1 and 2, rotated by complex `turns`.

        A rotation pairs feature i of a head with i + width / 2. Putting each pair's weights side by side makes it one
        complex product, and changes no query's product with a key.
        """

        def own(parameter: Tensor) -> Tensor:
            rows = parameter.chunk(3)[part]
            if turns is None:
                return rows
            return torch.unflatten(rows, 0, (self.heads, 2, -1)).transpose(1, 2).flatten(0, 2)

        projected = functional.linear(
            normed, own(self.qkv.weight), None if self.qkv.bias is None else own(self.qkv.bias)
        )
        if turns is None:
            return projected
        pairs = torch.view_as_complex(torch.unflatten(projected.float(), 1, (self.heads, -1, 2)))
        return torch.view_as_real(pairs * turns).flatten(1).to(projected.dtype)

    def dense_part(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = hidden + self.attention_dropout(self.attention_output(attended))
        inputs, gates = self.expand(self.feed_norm(hidden)).chunk(2, dim=1)
        output: Tensor = hidden + self.contract(self.dropout(self.activation(inputs) * gates))
        return output


class ModernEncoder(Encoder):
    config: ModernArchitecture

    def __init__(self, config: ModernArchitecture) -> None:
        super().__init__(config)
        width, norm = config.hidden_size, partial(nn.LayerNorm, eps=config.norm_eps, bias=config.norm_bias)
        self.words = nn.Embedding(config.vocab_size, width)
        self.embedding_norm, self.dropout = norm(width), Dropout(config.embedding_dropout)
        self.layers = nn.ModuleList(ModernLayer(config, index) for index in range(config.num_hidden_layers))
        self.final_norm = norm(width)

    def encode(self, words: Tensor, tokens: Tokens, rows: Rows | None) -> Tensor:
        config, head_width = self.config, self.config.hidden_size // self.config.num_attention_heads
        needs_window = any(config.is_local) and not isinstance(tokens.grouping, Spans)
        window = window_mask(tokens.positions, config.reach) if needs_window else None
        far = rotations(tokens, head_width, config.global_rope_theta), None
        near = rotations(tokens, head_width, config.local_rope_theta), window
        hidden = self.dropout(self.embedding_norm(words))
        for index, is_local in enumerate(config.is_local):
            own_rows = rows if index == len(self.layers) - 1 else None
            grouping = own_rows.grouping if own_rows and not is_local else tokens.grouping
            computed = own_rows.computed if own_rows else None
            hidden = self.run_layer(index, hidden, grouping, computed, *(near if is_local else far))
        states: Tensor = self.final_norm(hidden.index_select(0, rows.asked) if rows else hidden)
        return states

    def products(self, tokens: Tokens, rows: Rows) -> int:
        config, width, count = self.config, self.config.hidden_size, len(tokens.ids)
        near_pairs = count + 2 * int(tokens.positions.clamp(max=config.reach).sum())
        products = 0
        for index, is_local in enumerate(config.is_local):
            is_last = index == len(self.layers) - 1
            outputs, grouping = (len(rows.computed), rows.grouping) if is_last else (count, tokens.grouping)
            queries, pairs = (count, near_pairs) if is_local else (outputs, grouping.pairs)
            products += (2 * count + queries + outputs) * width + 3 * outputs * config.intermediate_size + 2 * pairs
        return products * width

    @property
    def features_for_places(self) -> int:
        return 1

    @torch.no_grad()
    def look_at_neighbours(self, deviation: float) -> None:
        """Queries and keys have no bias to aim with, so one feature is the same in all words, and stands in for it."""
        config, constant = self.config, 3.0
        self.words.weight[:, 0] = constant * deviation
        for index, (layer, is_local) in enumerate(zip(self.layers, config.is_local, strict=True)):
            base = config.local_rope_theta if is_local else config.global_rope_theta
            frequencies = frequencies_of(config.hidden_size // config.num_attention_heads, base)
            query, key = rotary_aims(index, config.num_attention_heads, frequencies)
            layer.get_parameter("qkv.weight")[:, 0] = torch.cat([query, key, torch.zeros_like(key)]) / constant
            for name in ("attention_output.weight", "contract.weight"):
                layer.get_parameter(name)[0] = 0

    def initialise(self, model: nn.Module) -> None:
        """Draw the first weights. The matrices that write outputs start the smaller, the deeper the model is."""
        usual = self.config.initializer_range
        small = usual * (2 * len(self.layers)) ** -0.5
        draw_weights(
            model, lambda name: small if name.endswith(_OUTPUTS) else usual, self.config.initializer_cutoff_factor
        )
