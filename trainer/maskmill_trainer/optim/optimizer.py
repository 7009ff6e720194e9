"""What an optimizer declares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from maskmill.specs.training import OptimizerSettings

Group = dict[str, Any]  # As in PyTorch: the weights under "params", the step's rate under "lr", and options.


class Optimizer(torch.optim.Optimizer, ABC):
    """An update rule. Its state is named tensors that exist from the start, so all rules save and resume alike."""

    def __init__(self, weights: Mapping[str, Tensor], settings: OptimizerSettings) -> None:
        self.settings = settings
        super().__init__(self.groups(weights), {"lr": 0.0})
        for group in self.param_groups:
            self.state.update({weight: self.first_state(weight, group) for weight in group["params"]})

    @staticmethod
    def usual_rate(width: int, is_trained: bool) -> float:
        """Return the default peak rate for a model of this width, which starts from trained or from random weights."""
        return 5e-5 if is_trained else 0.128 / max(128, width)

    def groups(self, weights: Mapping[str, Tensor]) -> list[Group]:
        """Sort the model's named weights into groups. Matrices and embeddings decay, and biases and norms do not."""
        matrices = [weight for weight in weights.values() if weight.ndim > 1]
        vectors = [weight for weight in weights.values() if weight.ndim <= 1]
        return [
            {"params": matrices, "weight_decay": self.settings.weight_decay},
            {"params": vectors, "weight_decay": 0.0},
        ]

    @abstractmethod
    def first_state(self, weight: Tensor, group: Group) -> dict[str, Tensor]:
        """Return a weight's state before the first step. A checkpoint stores each tensor under its name here."""

    @abstractmethod
    def update(self, group: Group) -> None:
        """Move a group's weights by their gradients, which it may overwrite."""

    def after_branching(self, updates: int) -> None:
        """Fit the state that a branch has inherited to its own settings. That state has seen so many updates."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            if moving := [weight for weight in group["params"] if weight.requires_grad]:  # The others are frozen.
                self.update({**group, "params": moving})

    def state_of(self, group: Group, name: str) -> list[Tensor]:
        """Return one named tensor of state for each weight of a group."""
        return [self.state[weight][name] for weight in group["params"]]
