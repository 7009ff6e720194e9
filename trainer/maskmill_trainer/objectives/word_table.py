"""The table of words, which both embeds the tokens and projects onto the vocabulary."""

from typing import Any

import torch
from torch import Tensor, nn


def look_up(words: nn.Embedding, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows of `ids`, and the table to project with. Project only once: its gradient changes in place."""
    if not ids.is_cpu:  # On a GPU, index_add_ sums in no fixed order.
        return words(ids), words.weight
    rows, table = _LookUp.apply(words.weight, ids)  # type: ignore[no-untyped-call]
    return rows, table


class _LookUp(torch.autograd.Function):
    """Adds the rows' gradients to the projection's. PyTorch makes two more tensors of the table's size for that."""

    @staticmethod
    def forward(context: Any, table: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(ids)
        return table.index_select(0, ids), table.detach()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (of_rows, of_table), (ids,) = gradients, context.saved_tensors
        return of_table.index_add_(0, ids, of_rows), None
