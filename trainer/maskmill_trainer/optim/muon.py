"""Muon (Jordan et al., 2024) for the matrices between hidden states, and AdamW for all other weights."""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor

from maskmill_trainer.optim.adamw import AdamW
from maskmill_trainer.optim.optimizer import Group

_MOMENTUM = 0.95
# Five rounds of this odd polynomial take all singular values near 1.
_COEFFICIENTS, _ROUNDS = (3.4445, -4.7750, 2.0315), 5
_SIZE_OF_ADAMS_UPDATES = 0.2  # Ours get this root mean square too, so that one rate serves both (Liu et al., 2025).


class Muon(AdamW):
    @staticmethod
    def usual_rate(width: int, is_trained: bool) -> float:
        return AdamW.usual_rate(width, is_trained) if is_trained else 3e-3 * math.sqrt(128 / max(128, width))

    def groups(self, weights: Mapping[str, Tensor]) -> list[Group]:
        """Give the hidden matrices a group for each shape, as those of one shape are orthogonalised together."""
        by_shape, others = defaultdict(list), {}
        for name, weight in weights.items():
            if weight.ndim == 2 and (name.startswith("encoder.layers.") or name.endswith(".transform.weight")):
                by_shape[weight.shape].append(weight)
            else:
                others[name] = weight
        decay = self.settings.weight_decay
        hidden = [{"params": own, "weight_decay": decay, "orthogonal": True} for own in by_shape.values()]
        return [*super().groups(others), *hidden]

    def first_state(self, weight: Tensor, group: Group) -> dict[str, Tensor]:
        if "orthogonal" in group:
            return {"momentum": torch.zeros_like(weight)}
        return super().first_state(weight, group)

    def update(self, group: Group) -> None:
        if "orthogonal" not in group:
            super().update(group)
            return
        weights, momenta = group["params"], self.state_of(group, "momentum")
        gradients = [weight.grad for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, _MOMENTUM)  # Nesterov's look ahead.
        scale = _SIZE_OF_ADAMS_UPDATES * math.sqrt(max(weights[0].shape))
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, orthogonalised(torch.stack(gradients)).unbind(), alpha=-group["lr"] * scale)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return `matrices` [count, rows, columns] with their singular values near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:  # The products are smaller along the shorter side.
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _COEFFICIENTS
    result: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    if result.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False):
        result = result.bfloat16()
    for _ in range(_ROUNDS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), result, beta=linear)
    return result.to(matrices.dtype)
