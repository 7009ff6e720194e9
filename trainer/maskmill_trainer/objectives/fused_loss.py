"""Cross-entropy on a GPU, which works in float32 and yet never holds a float32 copy of its 16-bit logits."""

from typing import Any

import torch
from torch import Tensor

from maskmill_trainer.models.compiling import Compiler, Function, uncompiled

_LOGITS_AT_ONCE = 1 << 25  # Uncompiled code converts this many, and has a few temporaries of that size.


class FusedLoss:
    """Compiled, each direction is one kernel over all logits. Uncompiled, it takes a few rows at a time."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiled = None if compiler is uncompiled else (compiler(_statistics), compiler(_write_gradient))

    def __call__(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return each row's loss and the number of correct rows. The backward pass overwrites `logits`."""
        # PyTorch would compile anew for evaluation, and for one row or none.
        if self._compiled and logits.requires_grad and len(logits) > 1:
            (statistics, write_gradient), rows = self._compiled, len(logits)
        else:
            statistics, write_gradient, rows = _statistics, _write_gradient, max(1, _LOGITS_AT_ONCE // logits.shape[1])
        losses, best = _Loss.apply(logits, labels, rows, statistics, write_gradient)  # type: ignore[no-untyped-call]
        return losses, (best == labels).sum()


def _statistics(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the logarithm of each row's sum of powers, and its best column."""
    return logits.float().logsumexp(1), logits.argmax(1)


def _write_gradient(logits: Tensor, log_sums: Tensor, labels: Tensor, scales: Tensor) -> None:
    """Replace the logits by the gradient of the rows' losses, each times its scale."""
    shares = (logits - log_sums[:, None]).exp()
    is_label = torch.arange(logits.shape[1], device=logits.device) == labels[:, None]
    logits.copy_(torch.where(is_label, shares - 1, shares) * scales[:, None])


def _in_parts(rows: int, logits: Tensor, *others: Tensor) -> list[tuple[Tensor, ...]]:
    if rows < len(logits):
        return list(zip(*(torch.split(tensor, rows) for tensor in (logits, *others)), strict=True))
    torch._dynamo.mark_static(logits, 1)  # A kernel is faster if it knows the size of the vocabulary.
    return [(logits, *others)]


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, logits: Tensor, labels: Tensor, rows: int, statistics: Function, write_gradient: Function
    ) -> tuple[Tensor, Tensor]:
        logits = logits.detach()
        found = [statistics(*part) for part in _in_parts(rows, logits)]
        log_sums, best = (torch.cat(parts) for parts in zip(*found, strict=True))
        context.save_for_backward(logits, log_sums, labels)
        context.rows, context.write_gradient = rows, write_gradient
        context.mark_non_differentiable(best)
        return log_sums - logits.gather(1, labels[:, None])[:, 0], best

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None, None]:
        logits, log_sums, labels = context.saved_tensors
        for part in _in_parts(context.rows, logits, log_sums, labels, gradients[0].contiguous()):
            context.write_gradient(*part)
        return logits, None, None, None, None
