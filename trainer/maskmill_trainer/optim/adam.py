"""What Adam's variants have in common: the running means of the gradient and of its square."""

from collections.abc import Sequence

import torch
from torch import Tensor

from maskmill_trainer.optim.optimizer import Group, Optimizer

# Bias correction divides by 1 - beta^step, so counting from here turns it off and keeps PyTorch's fused kernel.
_LATE_STEP = 2.0**40


class AdamVariant(Optimizer):
    def first_state(self, weight: Tensor, group: Group) -> dict[str, Tensor]:
        step = torch.tensor(0.0 if self.settings.bias_correction else _LATE_STEP, dtype=torch.float32)
        return {"step": step, "exp_avg": torch.zeros_like(weight), "exp_avg_sq": torch.zeros_like(weight)}

    def after_branching(self, updates: int) -> None:
        """Set the counts of steps anew. They also say whether the bias is corrected, which is the branch's choice."""
        for state in self.state.values():
            if "step" not in state:  # Another rule moves this weight.
                continue
            if not self.settings.bias_correction:
                state["step"].fill_(_LATE_STEP)
            elif state["step"] >= _LATE_STEP:
                state["step"].fill_(updates)

    def advance_moments(self, group: Group) -> Sequence[Tensor]:
        """Take in the gradients. Return the roots of the second moments, with their bias corrected."""
        beta2, gradients = self.settings.beta2, [weight.grad for weight in group["params"]]
        steps, squares = self.state_of(group, "step"), self.state_of(group, "exp_avg_sq")
        torch._foreach_add_(steps, 1)
        torch._foreach_lerp_(self.state_of(group, "exp_avg"), gradients, 1 - self.settings.beta1)
        torch._foreach_mul_(squares, beta2)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - beta2)
        roots = torch._foreach_div(squares, [1 - beta2 ** step.item() for step in steps])
        torch._foreach_sqrt_(roots)
        return roots

    def adamw_updates(self, group: Group, roots: Sequence[Tensor]) -> list[Tensor]:
        """Return AdamW's updates before the learning rate. Overwrites the gradients and `roots` to save memory."""
        updates = [weight.grad for weight in group["params"]]
        torch._foreach_add_(list(roots), self.settings.epsilon)
        torch._foreach_copy_(updates, self.state_of(group, "exp_avg"))
        torch._foreach_div_(updates, [1 - self.settings.beta1 ** step.item() for step in self.state_of(group, "step")])
        torch._foreach_div_(updates, list(roots))
        if group["weight_decay"]:
            torch._foreach_add_(updates, group["params"], alpha=group["weight_decay"])
        return updates
