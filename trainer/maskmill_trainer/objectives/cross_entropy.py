"""Cross-entropy that needs no memory beyond its logits."""

from typing import Any

import torch
from torch import Tensor


def cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's loss and the number of correct rows. Overwrites `logits` to save memory."""
    logits = logits.float()
    # On the CPU, NumPy's argmax is vectorised and PyTorch's is not.
    best = torch.from_numpy(logits.detach().numpy().argmax(1)) if logits.is_cpu else logits.argmax(1)
    return _CrossEntropy.apply(logits, labels[:, None], best[:, None]), (best == labels).sum()  # type: ignore[no-untyped-call]


class _CrossEntropy(torch.autograd.Function):
    """The logits are a step's largest tensor. PyTorch's loss makes three more of that size; this works in place."""

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, best: Tensor) -> Tensor:
        shifted = logits.detach().sub_(logits.gather(1, best))
        of_labels = shifted.gather(1, labels)
        sums = shifted.exp_().sum(1, keepdim=True)
        context.save_for_backward(shifted, sums, labels)
        return (sums.log() - of_labels)[:, 0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (powers, sums, labels), scales = context.saved_tensors, gradients[0][:, None]
        return powers.mul_(scales / sums).scatter_add_(1, labels, -scales), None, None
