"""Examples as the tensors that a model reads."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from maskmill.data.examples import Examples
from maskmill.numeric.arrays import Array
from maskmill_trainer.data.candidates import Candidates
from maskmill_trainer.models.encoder import Rows, Tokens, as_indices
from maskmill_trainer.models.kernel_choice import Method

_Holder = TypeVar("_Holder")


@dataclass(frozen=True)
class Batch:
    """A micro-batch, with its longest document first."""

    tokens: Tokens
    rows: Rows  # Those that the heads read, one head's after another's.
    row_counts: dict[str, int]  # By head.
    masked_lm_ids: Tensor  # int64 [predictions]
    loss_weights: Tensor | None  # float32 [predictions]
    next_sentence_labels: Tensor | None  # int64 [examples]
    examples: int  # A packed row counts once, and is several documents.
    candidates: Candidates | None = None  # None stands for the whole vocabulary.

    @staticmethod
    def of(examples: Examples, heads: Mapping[str, Callable[[Examples], Array]], method: Method) -> "Batch":
        """Make a batch for `heads`, each of which gives the indices of the tokens that it reads."""
        documents = examples.documents().longest_first()
        offsets, weights, labels = documents.token_offsets, documents.loss_weights, documents.next_sentence_labels
        read = {name: rows_of(documents) for name, rows_of in heads.items()}
        return Batch(
            tokens=Tokens.of(documents.input_ids, offsets, documents.segment_ids, method),
            rows=Rows.of(np.concatenate(list(read.values())), offsets, method),
            row_counts={name: len(rows) for name, rows in read.items()},
            masked_lm_ids=as_indices(documents.masked_lm_ids),
            loss_weights=None if weights is None else torch.from_numpy(weights),
            next_sentence_labels=None if labels is None else as_indices(labels),
            examples=len(examples),
        )

    def pinned(self) -> "Batch":
        """Return a copy in page-locked memory, from which a copy to a GPU does not hold up the host."""
        return _with_tensors(self, lambda tensor: tensor.pin_memory())

    def to(self, device: torch.device) -> "Batch":
        if device.type == "cpu":
            return self
        return _with_tensors(self, lambda tensor: tensor.to(device, non_blocking=True))


def _with_tensors(holder: _Holder, change: Callable[[Tensor], Tensor]) -> _Holder:
    """Return a dataclass with `change` applied to each tensor in it, at any depth."""
    fields: dict[str, Any] = dict(vars(holder))
    for name, value in fields.items():
        if isinstance(value, Tensor):
            fields[name] = change(value)
        elif dataclasses.is_dataclass(value):
            fields[name] = _with_tensors(value, change)
    return type(holder)(**fields)
