"""AdamW, slowed for each tensor whose gradient has outgrown its second moment (Wortsman et al., 2023)."""

import torch

from maskmill_trainer.optim.adam import AdamVariant
from maskmill_trainer.optim.optimizer import Group


class StableAdamW(AdamVariant):
    def update(self, group: Group) -> None:
        weights, roots = group["params"], self.advance_moments(group)
        ratios = [
            (weight.grad / root.clamp(min=self.settings.epsilon)).square_().mean()
            for weight, root in zip(weights, roots, strict=True)
        ]
        updates = self.adamw_updates(group, roots)
        torch._foreach_div_(updates, torch.stack(ratios).sqrt().clamp(min=1).unbind())
        torch._foreach_add_(weights, updates, alpha=-group["lr"])
