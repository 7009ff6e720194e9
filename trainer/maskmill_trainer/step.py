"""One optimizer step, over all micro-batches and processes."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from maskmill.numeric import draws
from maskmill.specs.training import TrainSpec
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.objectives.sums import Sums, Totals, summed_losses


@dataclass(frozen=True)
class Step:
    """The same in every process. A step that was not applied left the weights and the optimizer as they were."""

    sums: Sums
    learning_rate: float
    gradient_norm: float  # Before clipping.
    applied: bool
    fault: str | None  # What was not finite. An overflow that a lower loss scale may mend is no fault.


class Stepper:
    def __init__(self, model: Model, optimizer: Optimizer, spec: TrainSpec, hardware: Hardware, world: World) -> None:
        self._optimizer, self._spec, self._hardware, self._world = optimizer, spec, hardware, world
        self._weights = list(model.parameters())
        self._model = DistributedDataParallel(model, gradient_as_bucket_view=True) if world.size > 1 else model
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

    def take(self, index: int, batches: Sequence[Batch], rate: float) -> Step:
        torch.manual_seed(int(draws.stream(self._spec.seed, "dropout", index, self._world.rank)))
        own = self.accumulate_gradients(batches)
        self.scaler.unscale_(self._optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self._weights, self._spec.max_grad_norm or math.inf).item()
        sums = Sums(*self._world.sum(own))
        fault = self._fault(own, sums, norm)
        if applied := math.isfinite(norm) and not fault:
            for group in self._optimizer.param_groups:
                group["lr"] = rate
            self._optimizer.step()
        self.scaler.update()
        self._optimizer.zero_grad()
        return Step(sums, rate, norm, applied, fault)

    def accumulate_gradients(self, batches: Sequence[Batch]) -> Sums:
        """Each sum is divided by the whole batch's count, so the gradient does not depend on how that is split."""
        counts = sum(batch.total_weight for batch in batches), sum(batch.examples for batch in batches)
        weight, examples = self._world.sum(counts)
        totals = Totals(self._hardware.device)
        for number, batch in enumerate(batches, 1):
            with self._communicating(number == len(batches)):
                word_loss, sentence_loss = summed_losses(self._model, batch, self._hardware, totals)
                loss = word_loss / (weight or 1) + sentence_loss / examples
                torch.autograd.backward(self.scaler.scale(loss * self._world.size))  # DDP takes the mean.
        return totals.sums()

    def _communicating(self, wanted: bool) -> contextlib.AbstractContextManager[None]:
        if wanted or not isinstance(self._model, DistributedDataParallel):
            return contextlib.nullcontext()
        return self._model.no_sync()

    def _fault(self, own: Sums, of_all: Sums, norm: float) -> str | None:
        if not of_all.scores().is_finite:
            ranks = [str(rank) for rank, finite in enumerate(self._world.gather(own.scores().is_finite)) if not finite]
            return "the loss is not finite" + f" on rank {', '.join(ranks)}" * (len(ranks) < self._world.size)
        if not math.isfinite(norm) and self.scaler.get_scale() <= 1:
            return "the gradient is not finite"
        return None
