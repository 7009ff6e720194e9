"""The update rules, a file for each, and the learning rate's schedule."""

from torch import nn

from maskmill.specs.training import OptimizerSettings
from maskmill_trainer.optim.adamw import AdamW
from maskmill_trainer.optim.lamb import Lamb
from maskmill_trainer.optim.muon import Muon
from maskmill_trainer.optim.optimizer import Optimizer
from maskmill_trainer.optim.stable_adamw import StableAdamW

# The setting `optimizer` has the same choices.
OPTIMIZERS: dict[str, type[Optimizer]] = {"adamw": AdamW, "stableadamw": StableAdamW, "lamb": Lamb, "muon": Muon}


def make_optimizer(model: nn.Module, settings: OptimizerSettings) -> Optimizer:
    return OPTIMIZERS[settings.optimizer](dict(model.named_parameters()), settings)
