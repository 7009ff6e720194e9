"""What an objective declares."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from maskmill.data.examples import Examples
from maskmill.model_files.architecture import Architecture
from maskmill.numeric.arrays import Array
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.models.compiling import Compiler


class Scored(NamedTuple):
    """An objective's result for one batch."""

    losses: Tensor  # [predictions]
    right: Tensor  # How many predictions are right.
    weights: Tensor | None = None  # [predictions]. Only training uses them, so that all reported losses compare.


class Objective(nn.Module, ABC):
    """A head that reads some of the hidden states, and its loss. A step lowers the sum of all heads' mean losses."""

    title: ClassVar[str]  # What messages call the head.

    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.config = config

    @staticmethod
    def applies(config: Architecture, pairs: bool) -> bool:
        """Return whether a model of this shape trains this objective, on data with or without sentence pairs."""
        return True

    @staticmethod
    @abstractmethod
    def rows(documents: Examples) -> Array:
        """Return the indices of the tokens whose hidden states the head reads."""

    def corrupt(self, batch: Batch) -> Batch:
        """Return the batch as the encoder is to see it. Masks are in the data already."""
        return batch

    @abstractmethod
    def forward(self, states: Tensor, word_table: Tensor, seen: Batch) -> Any:
        """Return the head's output for the states [rows, width] of the batch that the encoder has `seen`."""

    @abstractmethod
    def score(self, output: Any, batch: Batch) -> Scored | None:
        """Compare the output with the batch's labels. Return None if it has none for this objective."""

    @abstractmethod
    def total_weight(self, batch: Batch) -> float:
        """Return the batch's part of the divisor that makes a step's summed loss a mean."""

    def compile_with(self, compiler: Compiler) -> None:
        """Compile what repays it in the head and its loss, if anything does."""

    def products(self, rows: int) -> int:
        """Count the multiplications in the head's matrix products for so many rows."""
        return rows * sum(weight.numel() for weight in self.parameters() if weight.ndim > 1)
