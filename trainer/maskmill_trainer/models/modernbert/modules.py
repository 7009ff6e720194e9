"""ModernBERT with its masked-LM head, on unpadded documents.

As in our BERT, the last layer and the vocabulary projection compute only the rows that a loss reads.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from maskmill.model_files.architecture import ModernArchitecture
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.models.attention import attend
from maskmill_trainer.models.bert.modules import ACTIVATIONS
from maskmill_trainer.models.dropout import Dropout
from maskmill_trainer.models.modernbert.local_attention import attend_locally, window_mask
from maskmill_trainer.objectives.tied_words import look_up


def rotations(positions: Tensor, head_width: int, base: float) -> Tensor:
    """complex [tokens, 1, head_width / 2]"""
    frequencies = 1 / base ** (torch.arange(0, head_width, 2, device=positions.device) / head_width)
    angles = positions[:, None, None].float() * frequencies
    return torch.complex(angles.cos(), angles.sin())


class ModernLayer(nn.Module):
    def __init__(self, config: ModernArchitecture, index: int) -> None:
        super().__init__()
        width, norm = config.hidden_size, partial(nn.LayerNorm, eps=config.norm_eps, bias=config.norm_bias)
        self.heads, self.is_local = config.num_attention_heads, config.is_local[index]
        self.attention_norm = norm(width) if index else nn.Identity()  # The embeddings have just been normalised.
        self.qkv = nn.Linear(width, 3 * width, config.attention_bias)
        self.attention_output = nn.Linear(width, width, config.attention_bias)
        self.attention_dropout = Dropout(config.attention_dropout)
        self.feed_norm = norm(width)
        self.expand = nn.Linear(width, 2 * config.intermediate_size, config.mlp_bias)
        self.activation, self.dropout = ACTIVATIONS[config.hidden_activation], Dropout(config.mlp_dropout)
        self.contract = nn.Linear(config.intermediate_size, width, config.mlp_bias)
        self.dense_part: Callable[[ModernLayer, Tensor, Tensor], Tensor] = ModernLayer._dense_part

    def forward(self, hidden: Tensor, batch: Batch, turns: Tensor, window: Tensor | None, is_last: bool) -> Tensor:
        """`hidden` is [tokens, width]. The last layer gives only the read rows."""

        def read(rows: Tensor) -> Tensor:
            return rows.index_select(0, batch.read_rows) if is_last else rows

        normed, dropout = self.attention_norm(hidden), self.attention_dropout.p * self.training
        keys, values = self._project(normed, 1, turns), self._project(normed, 2, None)
        if window is not None:
            attended = read(attend_locally(self._project(normed, 0, turns), keys, values, window, self.heads, dropout))
        else:
            queries, grouping = (
                self._project(read(normed), 0, read(turns)),
                batch.read_grouping if is_last else batch.grouping,
            )
            attended = attend(queries, keys, values, grouping, self.heads, dropout)
        return self.dense_part(self, read(hidden), attended)

    def _project(self, normed: Tensor, part: int, turns: Tensor | None) -> Tensor:
        """Queries, keys or values.

        A rotation pairs feature i of a head with i + width / 2. Putting each pair's weights side by side makes it one
        complex product, and changes no query's product with a key.
        """

        def own(parameter: Tensor) -> Tensor:
            rows = parameter.chunk(3)[part]
            return (
                rows if turns is None else torch.unflatten(rows, 0, (self.heads, 2, -1)).transpose(1, 2).flatten(0, 2)
            )

        projected = functional.linear(
            normed, own(self.qkv.weight), None if self.qkv.bias is None else own(self.qkv.bias)
        )
        if turns is None:
            return projected
        pairs = torch.view_as_complex(torch.unflatten(projected.float(), 1, (self.heads, -1, 2)))
        return torch.view_as_real(pairs * turns).flatten(1).to(projected.dtype)

    def _dense_part(self, hidden: Tensor, attended: Tensor) -> Tensor:
        hidden = hidden + self.attention_dropout(self.attention_output(attended))
        inputs, gates = self.expand(self.feed_norm(hidden)).chunk(2, dim=1)
        output: Tensor = hidden + self.contract(self.dropout(self.activation(inputs) * gates))
        return output


class ModernEncoder(nn.Module):
    def __init__(self, config: ModernArchitecture) -> None:
        super().__init__()
        width, norm = config.hidden_size, partial(nn.LayerNorm, eps=config.norm_eps, bias=config.norm_bias)
        self.config, self.pairs, self.recompute_layers = config, False, False
        self.carried: dict[str, Tensor] = {}  # A checkpoint's tensors that we do not train, by exported name.
        self.words = nn.Embedding(config.vocab_size, width)
        self.embedding_norm, self.dropout = norm(width), Dropout(config.embedding_dropout)
        self.layers = nn.ModuleList(ModernLayer(config, index) for index in range(config.num_hidden_layers))
        self.final_norm = norm(width)
        self.word_transform = nn.Linear(width, width, config.classifier_bias)
        self.word_activation, self.word_norm = ACTIVATIONS[config.classifier_activation], norm(width)
        self.word_bias = nn.Parameter(torch.zeros(config.vocab_size)) if config.decoder_bias else None

    def forward(self, batch: Batch) -> tuple[Tensor, None]:
        """Word logits [predictions, vocabulary]."""
        config, head_width = self.config, self.config.hidden_size // self.config.num_attention_heads
        far = rotations(batch.positions, head_width, config.global_rope_theta), None
        near = (
            rotations(batch.positions, head_width, config.local_rope_theta),
            window_mask(batch.positions, config.reach),
        )
        words, table = look_up(self.words, batch.input_ids)
        hidden = self.dropout(self.embedding_norm(words))
        for number, (layer, is_local) in enumerate(zip(self.layers, config.is_local, strict=True), 1):
            advance = (
                partial(checkpoint, layer, use_reentrant=False) if self.recompute_layers and self.training else layer
            )
            hidden = advance(hidden, batch, *(near if is_local else far), number == len(self.layers))
        masked = self.final_norm(hidden.index_select(0, batch.masked_rows))
        masked = self.word_norm(self.word_activation(self.word_transform(masked)))
        return functional.linear(masked, table, self.word_bias), None
