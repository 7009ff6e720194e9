"""How fast this machine trains a model of some shape, from a few steps on made-up examples."""

import math
import time
from typing import NamedTuple

import torch

from maskmill.data.manifest import Layout
from maskmill.model_files.architecture import Architecture
from maskmill.specs.training import OptimizerSettings
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.objectives import make_model
from maskmill_trainer.optim import make_optimizer
from maskmill_trainer.setup.micro_batch import find_micro_batch_size, trial_loss

_TRIAL_TOKENS = {"cpu": 1024, "cuda": 32_768}
_MOST_TRIALS, _ENOUGH_SECONDS = 4, 1.0


class Speed(NamedTuple):
    seconds_a_token: float  # Forward and backward, with all processes at work.
    seconds_an_update: float

    def step_seconds(self, tokens: float) -> float:
        return self.seconds_an_update + tokens * self.seconds_a_token

    def times(self, factor: float) -> "Speed":
        """Return the speed of a model that takes `factor` times the arithmetic."""
        return Speed(self.seconds_a_token * factor, self.seconds_an_update * factor)


def layer_weights(config: Architecture) -> int:
    """Return about how many weights a token meets in the layers, to which a step's time is proportional."""
    return config.num_hidden_layers * config.hidden_size * (4 * config.hidden_size + 3 * config.intermediate_size)


def measure(
    config: Architecture, layout: Layout, settings: OptimizerSettings, hardware: Hardware, processes: int
) -> Speed:
    """Take the fastest of a few trials, as the first also pays for setting up."""
    model = make_model(config, layout.has_pairs).to(hardware.device)
    optimizer, rows = make_optimizer(model, settings), _TRIAL_TOKENS[hardware.device.type] // layout.max_seq_length
    rows = find_micro_batch_size(model, layout, hardware, rows, 1) if hardware.is_cuda else max(1, rows)

    def now() -> float:
        if hardware.is_cuda:
            torch.cuda.synchronize(hardware.device)
        return time.perf_counter()

    passes = updates = math.inf
    for _ in range(_MOST_TRIALS):
        started = now()
        torch.autograd.backward(trial_loss(model, layout, hardware, rows))
        passed = now()
        optimizer.step()
        optimizer.zero_grad()
        passes, updates = min(passes, passed - started), min(updates, now() - passed)
        if passes > _ENOUGH_SECONDS:
            break
    return Speed(passes / (rows * layout.max_seq_length * processes), updates)
