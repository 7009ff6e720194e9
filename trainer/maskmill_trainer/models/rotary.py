"""Rotary positions. Feature i of a head is paired with i + head_width / 2, and each pair turns at its own pace."""

import torch
from torch import Tensor


def frequencies_of(head_width: int, base: float, device: torch.device | None = None) -> Tensor:
    frequencies: Tensor = 1 / base ** (torch.arange(0, head_width, 2, device=device) / head_width)
    return frequencies


def real_turns(positions: Tensor, frequencies: Tensor) -> Tensor:
    """Return each token's turn as [tokens, 1, head_width]: the cosines and then the sines."""
    angles = positions[:, None, None].float() * frequencies
    return torch.cat([angles.cos(), angles.sin()], dim=2)


def rotated(values: Tensor, turns: Tensor, heads: int) -> Tensor:
    """Rotate `values` [tokens, width] by their `real_turns`."""
    first, second = torch.unflatten(values, 1, (heads, 2, -1)).unbind(2)
    cosines, sines = torch.unflatten(turns, 2, (2, first.shape[2])).unbind(2)  # A compiler then knows their width.
    halves = [first * cosines - second * sines, second * cosines + first * sines]
    return torch.cat([half.to(values.dtype) for half in halves], dim=2).flatten(1)
