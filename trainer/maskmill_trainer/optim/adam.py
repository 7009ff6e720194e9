"""AdamW, StableAdamW and LAMB, and their state as named tensors."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from maskmill.specs.training import OptimizerSettings
from maskmill_trainer.checkpoint.weight_files import read_tensors
from maskmill_trainer.models.bert.weight_names import exported_name
from maskmill_trainer.objectives.model import Model

# Bias correction divides by 1 - beta^step, so counting from here turns it off and keeps PyTorch's fused kernel.
_LATE_STEP = 2.0**40


def _advance_moments(group: dict[str, Any], state: Mapping[Tensor, Any]) -> tuple[list[Tensor], Sequence[Tensor]]:
    """Advance the moments. Returns the first, and the root of the second with its bias corrected."""
    weights, (beta1, beta2) = group["params"], group["betas"]
    gradients = [weight.grad for weight in weights]
    steps, means, squares = ([state[weight][key] for weight in weights] for key in ("step", "exp_avg", "exp_avg_sq"))
    torch._foreach_add_(steps, 1)
    torch._foreach_lerp_(means, gradients, 1 - beta1)
    torch._foreach_mul_(squares, beta2)
    torch._foreach_addcmul_(squares, gradients, gradients, 1 - beta2)
    roots = torch._foreach_div(squares, [1 - beta2 ** step.item() for step in steps])
    torch._foreach_sqrt_(roots)
    return means, roots


def _into_gradients(
    group: dict[str, Any], state: Mapping[Tensor, Any], means: list[Tensor], roots: Sequence[Tensor]
) -> list[Tensor]:
    """Adam's updates. The gradients are spent, so their memory takes them."""
    updates = [weight.grad for weight in group["params"]]
    torch._foreach_add_(list(roots), group["eps"])
    torch._foreach_copy_(updates, means)
    torch._foreach_div_(updates, [1 - group["betas"][0] ** state[weight]["step"].item() for weight in group["params"]])
    torch._foreach_div_(updates, list(roots))
    if group["weight_decay"]:
        torch._foreach_add_(updates, group["params"], alpha=group["weight_decay"])
    return updates


class Lamb(Optimizer):
    """MLPerf's: AdamW's update, scaled for each tensor of an `adapt` group to the norm of its weights."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights, updates = (
                group["params"],
                _into_gradients(group, self.state, *_advance_moments(group, self.state)),
            )
            if group["adapt"]:
                of_weights, of_updates = (torch.stack(torch._foreach_norm(each)) for each in (weights, updates))
                trust = torch.where((of_weights > 0) & (of_updates > 0), of_weights / of_updates, 1.0)
                torch._foreach_mul_(updates, trust.unbind())
            torch._foreach_add_(weights, updates, alpha=-group["lr"])


class StableAdamW(Optimizer):
    """AdamW, slowed for each tensor whose gradient has outgrown its second moment (Wortsman et al., 2023)."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights, (means, roots) = group["params"], _advance_moments(group, self.state)
            ratios = [
                (w.grad / root.clamp(min=group["eps"])).square_().mean()
                for w, root in zip(weights, roots, strict=True)
            ]
            updates = _into_gradients(group, self.state, means, roots)
            torch._foreach_div_(updates, torch.stack(ratios).sqrt().clamp(min=1).unbind())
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
    ours = {"lamb": Lamb, "stableadamw": StableAdamW}.get(settings.optimizer)
    optimizer = ours(groups, options) if ours else torch.optim.AdamW(groups, fused=True, **options)
    for weight in model.parameters():
        step = torch.tensor(0.0 if settings.bias_correction else _LATE_STEP, dtype=torch.float32)
        optimizer.state[weight] = {
            "step": step if ours else step.to(weight.device),  # The fused kernel reads it on the device.
            "exp_avg": torch.zeros_like(weight),
            "exp_avg_sq": torch.zeros_like(weight),
        }
    return optimizer


def optimizer_tensors(model: Model, optimizer: Optimizer) -> dict[str, Tensor]:
    """The live state, under the weights' exported names."""
    return {
        f"{exported_name(model.config, name)}.{key}": value
        for name, weight in model.named_parameters()
        for key, value in optimizer.state[weight].items()
    }


def load_optimizer(model: Model, optimizer: Optimizer, path: Path) -> None:
    """The weights that a branch has added, as heads or as rows of a table, start without moments."""
    stored = read_tensors(path)
    for name, tensor in optimizer_tensors(model, optimizer).items():
        if name in stored:
            (tensor[: len(stored[name])] if tensor.ndim else tensor).copy_(stored[name])


def restate_bias_correction(optimizer: Optimizer, wanted: bool, updates: int) -> None:
    """The counts of steps also say whether the bias is corrected, so a parent's would overrule its branch's setting.

    `updates` is the number that the moments have seen, which an uncorrected parent has not counted.
    """
    for state in optimizer.state.values():
        if not wanted:
            state["step"].fill_(_LATE_STEP)
        elif state["step"] >= _LATE_STEP:
            state["step"].fill_(updates)
