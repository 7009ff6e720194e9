"""Dropout. PyTorch draws it on the CPU at about ten times the cost of our own generator."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from maskmill.numeric.arrays import Array
from maskmill.numeric.draws import derive
from maskmill.numeric.kernels import kernel


def drop(values: Tensor, rate: float) -> Tensor:
    """Zero each value with probability `rate`, and scale the others so that the mean stays."""
    if not rate:
        return values
    if rate == 1 or not values.is_cpu or torch.compiler.is_compiling():
        return functional.dropout(values, rate)
    # The key is PyTorch's draw, so its seed decides, and a recomputed layer drops the same values.
    key = np.uint64(torch.empty((), dtype=torch.int64).random_().item())
    count = values.numel()
    factors = torch.empty(count + count % 2, dtype=torch.float32)
    _draw_factors(key, np.uint64(rate * 2**32), np.float32(1 / (1 - rate)), factors.numpy())
    return values * factors[:count].view(values.shape).to(values.dtype)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return drop(input, self.p) if self.training else input


@kernel
def _draw_factors(key: np.uint64, threshold: np.uint64, scale: np.float32, factors: Array) -> None:
    """Fill `factors` [even] with 0 where 32 random bits are below `threshold`, and with `scale` elsewhere."""
    for pair in range(len(factors) // 2):
        bits = derive(key, pair)
        factors[2 * pair] = scale * np.float32(bits >> np.uint64(32) >= threshold)
        factors[2 * pair + 1] = scale * np.float32(bits & np.uint64(0xFFFFFFFF) >= threshold)
