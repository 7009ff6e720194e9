"""AdamW, and the learning rate as a pure function of the step."""

import torch
from torch import nn


def make_optimizer(model: nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    """BERT's: matrices and embeddings decay, biases and norms do not."""
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.999), eps=1e-6, fused=True)


def learning_rate(step: int, peak: float, warmup_steps: int, steps: int) -> float:
    """BERT's schedule. Steps count from 0, and the decay is measured from there, not from the warm-up's end."""
    return peak * step / warmup_steps if step < warmup_steps else peak * (1 - step / steps)
