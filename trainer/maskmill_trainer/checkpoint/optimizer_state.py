"""An optimizer's state as named tensors."""

from pathlib import Path

from torch import Tensor

from maskmill_trainer.checkpoint.weight_files import read_tensors
from maskmill_trainer.models import exported_name
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.optim.optimizer import Optimizer


def optimizer_tensors(model: Model, optimizer: Optimizer) -> dict[str, Tensor]:
    """Return the state itself, not a copy. Each tensor's name is its weight's exported name and then its own."""
    return {
        f"{exported_name(model.config, name)}.{key}": value
        for name, weight in model.named_parameters()
        for key, value in optimizer.state[weight].items()
    }


def load_optimizer(model: Model, optimizer: Optimizer, path: Path) -> None:
    """Load the state. Weights that a branch has added, as heads or as rows of a table, keep their first state."""
    stored = read_tensors(path)
    for name, tensor in optimizer_tensors(model, optimizer).items():
        if name in stored:
            (tensor[: len(stored[name])] if tensor.ndim else tensor).copy_(stored[name])
