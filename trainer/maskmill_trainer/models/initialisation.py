"""Starting weights for training from scratch."""

import math

import torch
from torch import nn

from maskmill_trainer.models.bert.modules import Encoder
from maskmill_trainer.models.modernbert.modules import ModernEncoder
from maskmill_trainer.objectives.model import Model

# With Google's start, these sizes spend the first thousands of steps predicting word frequencies.
QUICK_START_SIZES = ("tiny", "mini")


def initialise(model: Model, deviation: float) -> None:
    """Google's: a normal distribution cut at two deviations, and zero biases. ModernBERT's outputs start smaller."""
    cut, outputs = 2.0, ("attention_output.weight", "contract.weight", "word_transform.weight")
    scale = 1.0
    if isinstance(model, ModernEncoder):
        cut, scale = model.config.initializer_cutoff_factor, (2 * len(model.layers)) ** -0.5
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1:
            own = deviation * scale if name.endswith(outputs) else deviation
            nn.init.trunc_normal_(parameter, std=own, a=-cut * own, b=cut * own)
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)


@torch.no_grad()
def initialise_for_quick_start(model: Encoder) -> None:
    """Make attention look at neighbours from the first step, which a model otherwise takes long to discover.

    Positions start as waves, so near ones are alike, and keys start equal to queries, so like attends to like.
    Weights are scaled to keep the gain that they have at BERT-base's width.
    """
    length, width = model.positions.weight.shape
    deviation = model.config.initializer_range * math.sqrt(768 / width)
    initialise(model, deviation)
    angles = torch.outer(torch.arange(length), 100 ** -torch.linspace(0, 1, width // 2))
    model.positions.weight.copy_(torch.cat([angles.sin(), angles.cos()], dim=1) * deviation * math.sqrt(2))
    for layer in model.layers:
        layer.get_parameter("key.weight").copy_(layer.get_parameter("query.weight"))
