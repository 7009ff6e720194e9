"""AdamW and LAMB, and their state as named tensors."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from maskmill.specs.training import OptimizerSettings
from maskmill_trainer.model import Encoder
from maskmill_trainer.weight_names import exported_name

# Bias correction divides by 1 - beta^step, so counting from here turns it off and keeps PyTorch's fused kernel.
_LATE_STEP = 2.0**40


class Lamb(Optimizer):
    """MLPerf's: AdamW's update, scaled for each tensor of an `adapt` group to the norm of its weights."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights, (beta1, beta2) = group["params"], group["betas"]
            gradients = [weight.grad for weight in weights]
            steps, means, squares = (
                [self.state[weight][key] for weight in weights] for key in ("step", "exp_avg", "exp_avg_sq")
            )
            torch._foreach_add_(steps, 1)
            step = steps[0].item()
            torch._foreach_lerp_(means, gradients, 1 - beta1)
            torch._foreach_mul_(squares, beta2)
            torch._foreach_addcmul_(squares, gradients, gradients, 1 - beta2)

            divisors = torch._foreach_div(squares, 1 - beta2**step)
            torch._foreach_sqrt_(divisors)
            torch._foreach_add_(divisors, group["eps"])
            # The gradients are spent, so their memory takes the updates.
            updates = gradients
            torch._foreach_copy_(updates, means)
            torch._foreach_div_(updates, 1 - beta1**step)
            torch._foreach_div_(updates, divisors)
            if group["adapt"]:
                torch._foreach_add_(updates, weights, alpha=group["weight_decay"])
                of_weights, of_updates = (torch.stack(torch._foreach_norm(each)) for each in (weights, updates))
                trust = torch.where((of_weights > 0) & (of_updates > 0), of_weights / of_updates, 1.0)
                torch._foreach_mul_(updates, trust.unbind())
            torch._foreach_add_(weights, updates, alpha=-group["lr"])


def make_optimizer(model: nn.Module, settings: OptimizerSettings) -> Optimizer:
    """Matrices and embeddings decay, biases and norms do not. The state is made now, so that it can be loaded."""
    groups = [
        {
            "params": [p for p in model.parameters() if p.ndim > 1],
            "weight_decay": settings.weight_decay,
            "adapt": True,
        },
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0, "adapt": False},
    ]
    options: dict[str, Any] = {"lr": 0.0, "betas": (settings.beta1, settings.beta2), "eps": settings.epsilon}
    lamb = settings.optimizer == "lamb"
    optimizer = Lamb(groups, options) if lamb else torch.optim.AdamW(groups, fused=True, **options)
    for weight in model.parameters():
        step = torch.tensor(0.0 if settings.bias_correction else _LATE_STEP, dtype=torch.float32)
        optimizer.state[weight] = {
            "step": step if lamb else step.to(weight.device),  # The fused kernel reads it on the device.
            "exp_avg": torch.zeros_like(weight),
            "exp_avg_sq": torch.zeros_like(weight),
        }
    return optimizer


def optimizer_tensors(model: Encoder, optimizer: Optimizer) -> dict[str, Tensor]:
    """The live state, under the weights' exported names."""
    return {
        f"{exported_name(model.config, name)}.{key}": value
        for name, weight in model.named_parameters()
        for key, value in optimizer.state[weight].items()
    }
