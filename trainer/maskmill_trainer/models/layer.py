"""What the layers of all encoders have in common: two parts, and which of them are compiled."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from maskmill_trainer.models.attention import Grouping, Spans
from maskmill_trainer.models.compiling import Compiler, Function


class Layer(nn.Module, ABC):
    def __init__(self) -> None:
        super().__init__()
        self._run_whole: Function = _whole
        self._run_dense_part: Function = _dense_part

    @abstractmethod
    def attention_part(
        self, hidden: Tensor, grouping: Grouping, computed: Tensor | None, *rest: Any
    ) -> tuple[Tensor, Tensor]:
        """Return the rows `computed` of `hidden`, or all its rows, and what those gather by attention."""

    @abstractmethod
    def dense_part(self, hidden: Tensor, attended: Tensor) -> Tensor:
        """Do all that comes after attention, which treats each row alone."""

    def forward(self, hidden: Tensor, grouping: Grouping, computed: Tensor | None, *rest: Any) -> Tensor:
        """Advance `hidden` [tokens, width], or only its rows `computed`."""
        advanced: Tensor
        if isinstance(grouping, Spans):  # Evaluation is too short to repay compiling of its own.
            advanced = (self._run_whole if self.training else _whole)(self, hidden, grouping, computed, *rest)
        else:  # The groups differ in every batch, so attention on them cannot be compiled.
            advanced = self._run_dense_part(self, *self.attention_part(hidden, grouping, computed, *rest))
        return advanced

    def compile_with(self, compiler: Compiler) -> None:
        """Compile at the next call. Layers of one kind share their compiled code."""
        self._run_whole, self._run_dense_part = compiler(_whole), compiler(_dense_part)


def _whole(layer: Layer, *inputs: Any) -> Tensor:
    return layer.dense_part(*layer.attention_part(*inputs))


def _dense_part(layer: Layer, hidden: Tensor, attended: Tensor) -> Tensor:
    return layer.dense_part(hidden, attended)
