"""LAMB, as MLPerf has it: AdamW's update, scaled for each matrix to the norm of its weights."""

from collections.abc import Mapping

import torch
from torch import Tensor

from maskmill_trainer.optim.adam import AdamVariant
from maskmill_trainer.optim.optimizer import Group


class Lamb(AdamVariant):
    @staticmethod
    def usual_rate(width: int, is_trained: bool) -> float:
        """Return the default peak rate. It is relative to each tensor's norm, so the width does not matter."""
        return 3.5e-4 if is_trained else 1.76e-3

    def groups(self, weights: Mapping[str, Tensor]) -> list[Group]:
        matrices, vectors = super().groups(weights)
        return [{**matrices, "adapt": True}, {**vectors, "adapt": False}]

    def update(self, group: Group) -> None:
        weights, updates = group["params"], self.adamw_updates(group, self.advance_moments(group))
        if group["adapt"]:
            of_weights, of_updates = (torch.stack(torch._foreach_norm(each)) for each in (weights, updates))
            trust = torch.where((of_weights > 0) & (of_updates > 0), of_weights / of_updates, 1.0)
            torch._foreach_mul_(updates, trust.unbind())
        torch._foreach_add_(weights, updates, alpha=-group["lr"])
