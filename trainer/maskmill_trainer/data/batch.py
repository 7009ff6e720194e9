"""Examples as the tensors that the model reads."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from maskmill.data.examples import Examples
from maskmill.numeric.arrays import Array, positions_of
from maskmill_trainer.models.attention import Grouping, Method


@dataclass(frozen=True)
class Batch:
    """Flat int64 tensors, longest document first. "Read" rows are the tokens that a loss looks at."""

    input_ids: Tensor  # [tokens]
    segment_ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    grouping: Grouping
    read_rows: Tensor  # [read], into tokens: each example's first, and its masked ones
    read_grouping: Grouping
    first_rows: Tensor  # [examples], into read
    masked_rows: Tensor  # [predictions], into read
    masked_lm_ids: Tensor  # [predictions]
    loss_weights: Tensor | None  # float32 [predictions]
    next_sentence_labels: Tensor | None  # [examples]
    examples: int  # A packed row counts once, and is several documents.

    @staticmethod
    def of(examples: Examples, method: Method = "grouped") -> "Batch":
        count, examples = len(examples), examples.documents()
        examples = examples.take(np.argsort(-examples.lengths, kind="stable"))
        offsets, masked = examples.token_offsets, examples.masked_indices
        is_read = np.zeros(offsets[-1], bool)
        is_read[offsets[:-1]] = is_read[masked] = True
        read_rows = np.flatnonzero(is_read)
        read_offsets = np.searchsorted(read_rows, offsets)

        def tensor(values: Array) -> Tensor:
            return torch.from_numpy(values.astype(np.int64, copy=False))

        return Batch(
            input_ids=tensor(examples.input_ids),
            segment_ids=tensor(
                np.zeros_like(examples.input_ids) if examples.segment_ids is None else examples.segment_ids
            ),
            positions=tensor(positions_of(offsets)),
            grouping=Grouping.of(offsets, offsets, method),
            read_rows=tensor(read_rows),
            read_grouping=Grouping.of(read_offsets, offsets, method),
            first_rows=tensor(read_offsets[:-1]),
            masked_rows=tensor(np.searchsorted(read_rows, masked)),
            masked_lm_ids=tensor(examples.masked_lm_ids),
            loss_weights=None if examples.loss_weights is None else torch.from_numpy(examples.loss_weights),
            examples=count,
            next_sentence_labels=None
            if examples.next_sentence_labels is None
            else tensor(examples.next_sentence_labels),
        )

    @property
    def total_weight(self) -> float:
        return len(self.masked_lm_ids) if self.loss_weights is None else float(self.loss_weights.double().sum())

    def pinned(self) -> "Batch":
        """In page-locked memory, from which a copy to a GPU does not hold up the host."""
        return _with_tensors(self, lambda tensor: tensor.pin_memory())

    def to(self, device: torch.device) -> "Batch":
        return (
            self if device.type == "cpu" else _with_tensors(self, lambda tensor: tensor.to(device, non_blocking=True))
        )


_Holder = TypeVar("_Holder", Batch, Grouping)


def _with_tensors(holder: _Holder, change: Callable[[Tensor], Tensor]) -> _Holder:
    changed: dict[str, Any] = {
        name: change(value) if isinstance(value, Tensor) else _with_tensors(value, change)
        for name, value in vars(holder).items()
        if isinstance(value, Tensor | Grouping)
    }
    return dataclasses.replace(holder, **changed)
