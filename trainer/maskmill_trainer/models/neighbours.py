"""First weights with which each head of attention looks at one neighbour. Small models take long to learn that."""

import math

import torch
from torch import Tensor

_OFFSETS = (-1, 1, -2, 2, 0, 0, -3, 3)  # From a query to its key. 0 stands for all that is near.
_VAGUENESS = 0.35  # Of such a head.
_MOST_WAVES = 8  # The slower waves of a rotary head stay free for content.


def _offset_of(layer: int, head: int, heads: int) -> tuple[int, float]:
    """Return where a head looks, and how sharply. With few heads, each layer goes on where the last one ended."""
    offset = _OFFSETS[(head + (layer * heads if heads < 4 else 0)) % len(_OFFSETS)]
    return offset, 1.0 if offset else _VAGUENESS


def rotary_aims(layer: int, heads: int, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """Return a query and a key [width] which, once rotated, make each head find its neighbour."""
    width, used = 2 * len(frequencies), min(_MOST_WAVES, math.ceil(len(frequencies) / 2))
    strengths = torch.zeros_like(frequencies)
    strengths[:used], strengths[0] = 1, 1.5
    strengths *= math.sqrt(2 * math.sqrt(width))
    queries, keys = [], []
    for head in range(heads):
        offset, sharpness = _offset_of(layer, head, heads)
        own, angles = strengths * sharpness, frequencies * offset
        queries += [own * angles.cos(), own * angles.sin()]
        keys += [own, torch.zeros_like(own)]
    return torch.cat(queries), torch.cat(keys)


def _frequencies(features: int) -> Tensor:
    frequencies: Tensor = 0.8 * math.pi * 100 ** -torch.linspace(0, 1, features // 2)
    return frequencies


def position_waves(length: int, features: int) -> Tensor:
    """Return a table of positions [length, features], with a mean square of 1."""
    angles = torch.outer(torch.arange(length), _frequencies(features))
    return torch.cat([angles.cos(), angles.sin()], dim=1) * math.sqrt(2)


def aim_at_waves(queries: Tensor, keys: Tensor, layer: int, heads: int, features: int) -> None:
    """Change a layer's matrices so that each head finds its neighbour by the `position_waves` in its first inputs."""
    gain = math.sqrt(math.sqrt(len(queries) / heads) * 16 / features)
    for head, (query, key) in enumerate(zip(queries.chunk(heads), keys.chunk(heads), strict=True)):
        offset, sharpness = _offset_of(layer, head, heads)
        angles = _frequencies(features) * offset
        cosines, sines = torch.diag(angles.cos()), torch.diag(angles.sin())
        shift = torch.cat([torch.cat([cosines, -sines], dim=1), torch.cat([sines, cosines], dim=1)])
        for matrix, reading in ((query, shift), (key, torch.eye(features))):
            matrix[:features] *= 0.3
            matrix[:features, :features] = gain * sharpness * reading
