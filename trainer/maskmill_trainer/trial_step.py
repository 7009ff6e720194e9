"""A training step on some hardware, held against the same step on the CPU in float32."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from maskmill.data.examples import Examples
from maskmill.model_files.architecture import named_architecture
from maskmill.numeric.arrays import offsets_of, positions_of
from maskmill.specs.training import TrainSpec
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.objectives import make_model
from maskmill_trainer.optim import make_optimizer
from maskmill_trainer.step import Stepper

# The most relative error of a loss or a gradient. bf16 keeps 8 bits of a number, and fp16 11.
TOLERANCES = {"fp32": 1e-3, "bf16": 5e-2, "fp16": 1e-2}
# Too little to drop anything, and enough to take the path that a run with dropout takes.
_DROPOUT = 1e-9
_RATE = 1e-5


@dataclass(frozen=True)
class Agreement:
    """How a step compares with the CPU's. Errors are relative, and that of the gradient is over all its weights."""

    loss: float
    loss_error: float
    gradient_error: float
    worst_weight: str  # The one whose gradient has the largest error, and that error.
    worst_error: float
    loss_after_update: float
    tolerance: float

    @property
    def holds(self) -> bool:
        is_close = self.loss_error <= self.tolerance and self.gradient_error <= self.tolerance
        return is_close and self.worst_error <= 5 * self.tolerance and self.loss_after_update < self.loss

    def __str__(self) -> str:
        return (
            f"the loss is off by {self.loss_error:.1e} and the gradient by {self.gradient_error:.1e} "
            f"({self.tolerance:g} is allowed), at worst by {self.worst_error:.1e} in {self.worst_weight}; "
            f"an update takes the loss from {self.loss:.4f} to {self.loss_after_update:.4f}"
        )


class TrialStep:
    """A new model of a named size, random documents of these lengths, and the CPU's answer for them."""

    def __init__(self, size: str, vocab_size: int, lengths: list[int]) -> None:
        torch.manual_seed(0)
        config = named_architecture(size, vocab_size, max(lengths), pairs=False)
        self._model = make_model(config.with_dropout(_DROPOUT), pairs=False)
        self._model.encoder.initialise(self._model)
        self._examples = _random_examples(vocab_size, lengths)
        reference = self._stepper(Hardware(torch.device("cpu"), "fp32"), compile=False)
        batch = reference.model.batch_of(self._examples, "grouped")
        self._loss = reference.accumulate_gradients([batch]).scores().masked_lm_loss or math.nan
        self._gradients = _gradients_of(reference)

    def on(self, hardware: Hardware, compile: bool = False) -> Agreement:
        """Take the step in two micro-batches, where the CPU took one, and compare."""
        stepper = self._stepper(hardware, compile)
        halves = self._examples.in_batches(math.ceil(len(self._examples) / 2))
        batches = [stepper.model.batch_of(half, hardware.attention) for half in halves]
        loss = stepper.accumulate_gradients(batches).scores().masked_lm_loss or math.nan
        found = _gradients_of(stepper)
        errors = {name: float((found[name] - expected).norm()) for name, expected in self._gradients.items()}
        sizes = {name: float(expected.norm()) for name, expected in self._gradients.items()}
        whole = math.hypot(*sizes.values())
        # Some gradients are 0 but for rounding, as that of the keys' bias is, so tiny ones get a floor.
        shares = {name: error / max(sizes[name], 1e-3 * whole) for name, error in errors.items()}
        worst = max(shares, key=shares.__getitem__)
        stepper.model.zero_grad()
        stepper.take(0, batches, _RATE)
        return Agreement(
            loss=loss,
            loss_error=abs(loss - self._loss) / self._loss,
            gradient_error=math.hypot(*errors.values()) / whole,
            worst_weight=worst,
            worst_error=shares[worst],
            loss_after_update=stepper.accumulate_gradients(batches).scores().masked_lm_loss or math.nan,
            tolerance=TOLERANCES[hardware.precision],
        )

    def _stepper(self, hardware: Hardware, compile: bool) -> Stepper:
        model = copy.deepcopy(self._model).to(hardware.device).train()
        if compile:
            model.compile_with()
        optimizer = make_optimizer(model, TrainSpec.parse({"dataset": "none", "out": "none"}))
        stepper = Stepper(model, optimizer, 0, hardware, World(hardware.device))
        if stepper.scaler.is_enabled():  # A run's first scale may overflow, and the run then lowers it.
            stepper.scaler.load_state_dict({**stepper.scaler.state_dict(), "scale": 1024.0})
        return stepper


def _gradients_of(stepper: Stepper) -> dict[str, Tensor]:
    scale, weights = stepper.scaler.get_scale(), stepper.model.named_parameters()
    return {name: weight.grad.cpu() / scale for name, weight in weights if weight.grad is not None}


def _random_examples(vocab_size: int, lengths: list[int]) -> Examples:
    """Return a document of each length, in which every fifth token is to be predicted."""
    offsets = offsets_of(np.array(lengths))
    ids = np.random.default_rng(0).integers(1, vocab_size, offsets[-1], dtype=np.int32)
    masked = np.flatnonzero(positions_of(offsets) % 5 == 1)
    answers, ids[masked] = ids[masked], vocab_size - 1
    return Examples(
        token_offsets=offsets,
        input_ids=ids,
        mask_offsets=np.searchsorted(masked, offsets),
        masked_lm_positions=positions_of(offsets)[masked].astype(np.int32),
        masked_lm_ids=answers,
    )
