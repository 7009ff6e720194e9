"""What all encoders have in common: their input, their output, and how they start, compile and save memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from maskmill.model_files.architecture import Architecture
from maskmill.numeric.arrays import Array, positions_of
from maskmill_trainer.models.attention import Grouping
from maskmill_trainer.models.compiling import Compiler, compiled
from maskmill_trainer.models.kernel_choice import Method, flash_takes_heads_of
from maskmill_trainer.models.layer import Layer

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_new": partial(functional.gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(functional.gelu, approximate="tanh"),
    "relu": functional.relu,
    "silu": functional.silu,
    "swish": functional.silu,
}


def as_indices(values: Array) -> Tensor:
    return torch.from_numpy(values.astype(np.int64, copy=False))


@dataclass(frozen=True)
class Tokens:
    """An encoder's input: documents that lie one after another, without padding. Each tensor is int64 [tokens]."""

    ids: Tensor
    segment_ids: Tensor
    positions: Tensor  # In the token's own document.
    grouping: Grouping

    @staticmethod
    def of(ids: Array, offsets: Array, segment_ids: Array | None = None, method: Method = "grouped") -> "Tokens":
        """Make the input for documents that start at `offsets`. It is fastest if they are sorted by length."""
        segments = np.zeros_like(ids) if segment_ids is None else segment_ids
        grouping = Grouping.of(offsets, offsets, method)
        return Tokens(as_indices(ids), as_indices(segments), as_indices(positions_of(offsets)), grouping)


@dataclass(frozen=True)
class Rows:
    """The tokens whose hidden states are asked for. The last layer computes no others."""

    computed: Tensor  # Indices into the tokens, ascending.
    grouping: Grouping  # Of those as queries, and all tokens as keys.
    asked: Tensor  # Indices into `computed`, in the order asked for.

    @staticmethod
    def of(asked: Array, offsets: Array, method: Method = "grouped") -> "Rows":
        """Ask for the tokens with these indices, in documents that start at `offsets`."""
        is_computed = np.zeros(offsets[-1], bool)
        is_computed[asked] = is_computed[offsets[:-1]] = True  # Attention needs a query in each document.
        computed = np.flatnonzero(is_computed)
        grouping = Grouping.of(np.searchsorted(computed, offsets), offsets, method)
        return Rows(as_indices(computed), grouping, as_indices(np.searchsorted(computed, asked)))


class Encoder(nn.Module, ABC):
    """A network that turns tokens into hidden states. If it has a table of positions, that is called `positions`."""

    words: nn.Embedding
    layers: nn.ModuleList  # Each is a Layer.

    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.config = config
        self.recompute_layers = False

    def forward(self, tokens: Tokens, rows: Rows | None = None) -> Tensor:
        """Return the last hidden states: [tokens, width], or [rows asked for, width]."""
        return self.encode(self.words(tokens.ids), tokens, rows)

    def method_for(self, best: Method) -> Method:
        """Return the method to make this encoder's input for, on a device whose best is `best`."""
        takes_flash = flash_takes_heads_of(self.config) and not self.config.biases_attention
        return "padded" if best == "flash" and not takes_flash else best

    @abstractmethod
    def encode(self, words: Tensor, tokens: Tokens, rows: Rows | None) -> Tensor:
        """Do as `forward` does, given the tokens' rows of the table of words."""

    @abstractmethod
    def products(self, tokens: Tokens, rows: Rows) -> int:
        """Count the multiplications in the matrix products of a forward pass, without those on padding."""

    def initialise(self, model: nn.Module) -> None:
        """Draw the first weights of `model`, which is this encoder with its heads. These are Google's."""
        draw_weights(model, lambda _: self.config.initializer_range)

    @property
    def features_for_places(self) -> int:
        """How many of a word's first features `look_at_neighbours` takes for itself."""
        return 0

    @abstractmethod
    def look_at_neighbours(self, deviation: float) -> None:
        """Change random weights so that each head attends to one neighbour. Words' features have this `deviation`."""

    def run_layer(self, index: int, *inputs: object) -> Tensor:
        """Call a layer. With `recompute_layers`, it keeps no activations, and runs again in the backward pass."""
        layer: Callable[..., Tensor] = self.layers[index]
        if self.recompute_layers and self.training:
            layer = partial(checkpoint, layer, use_reentrant=False)
        return layer(*inputs)

    def compile_layers(self, compiler: Compiler = compiled) -> None:
        for layer in self.layers:
            cast(Layer, layer).compile_with(compiler)


def layer_products(config: Architecture, layers: int, tokens: Tokens, rows: Rows) -> int:
    """Count the multiplications in layers of BERT's shape, of which the last computes only `rows`."""
    width, count = config.hidden_size, len(tokens.ids)

    def of_layer(queries: int, grouping: Grouping) -> int:
        return 2 * width * (count * width + queries * (width + config.intermediate_size) + grouping.pairs)

    return (layers - 1) * of_layer(count, tokens.grouping) + of_layer(len(rows.computed), rows.grouping)


def draw_weights(model: nn.Module, deviation_of: Callable[[str], float], cutoff: float = 2.0) -> None:
    """Draw each matrix from a normal distribution that is cut at `cutoff` deviations, and zero the biases."""
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            deviation = deviation_of(name)
            nn.init.trunc_normal_(weight, std=deviation, a=-cutoff * deviation, b=cutoff * deviation)
        elif name.endswith("bias"):
            nn.init.zeros_(weight)
