"""One optimizer step, over all micro-batches and processes."""

import contextlib
import math
from collections.abc import Sequence

import torch
from torch.nn.parallel import DistributedDataParallel

from maskmill.numeric import draws
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.metrics.training_log import Step
from maskmill_trainer.objectives.masked_lm import WORD_BIAS
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.objectives.sums import Sums, Totals
from maskmill_trainer.optim.optimizer import Optimizer


class Stepper:
    def __init__(self, model: Model, optimizer: Optimizer, seed: int, hardware: Hardware, world: World) -> None:
        self.model, self._optimizer, self._seed, self._hardware, self._world = model, optimizer, seed, hardware, world
        # The last bits of the gradient's norm depend on this order, and a stored run must go on exactly as it began.
        weights = dict(model.named_parameters())
        self._weights = [weights[name] for name in sorted(weights, key=lambda name: name != WORD_BIAS)]
        self._shared = DistributedDataParallel(model, gradient_as_bucket_view=True) if world.size > 1 else None
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

    def take(self, index: int, batches: Sequence[Batch], rate: float) -> Step:
        """Take the step with this index on this process's micro-batches. Skip the update unless all is finite."""
        torch.manual_seed(int(draws.stream(self._seed, "dropout", index, self._world.rank)))
        own = self.accumulate_gradients(batches)
        self.scaler.unscale_(self._optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self._weights, self._optimizer.settings.max_grad_norm or math.inf).item()
        sums = own.over(self._world)
        fault = self._fault(own, sums, norm)
        if applied := math.isfinite(norm) and not fault:
            for group in self._optimizer.param_groups:
                group["lr"] = rate
            self._optimizer.step()
        self.scaler.update()
        self._optimizer.zero_grad()
        return Step(sums, rate, norm, self.scaler.get_scale() if self.scaler.is_enabled() else None, applied, fault)

    def accumulate_gradients(self, batches: Sequence[Batch]) -> Sums:
        """Add up the gradients of the micro-batches, and return this process's sums.

        Each loss is divided by the whole batch's count, so the gradient does not depend on how the batch is cut up.
        """
        objectives = self.model.objectives
        counts = self._world.sum([sum(map(objective.total_weight, batches)) for objective in objectives.values()])
        divisors = {name: count or 1 for name, count in zip(objectives, counts, strict=True)}
        totals = Totals(self.model, self._hardware, self._shared)
        for number, batch in enumerate(batches, 1):
            # The processes exchange their gradients only in the last backward pass.
            with self._shared.no_sync() if self._shared and number < len(batches) else contextlib.nullcontext():
                loss = torch.stack([summed / divisors[name] for name, summed in totals.add(batch).items()]).sum()
                torch.autograd.backward(self.scaler.scale(loss * self._world.size))  # DDP takes the mean.
        return totals.sums()

    def _fault(self, own: Sums, of_all: Sums, norm: float) -> str | None:
        if not of_all.is_finite:
            ranks = [str(rank) for rank, finite in enumerate(self._world.gather(own.is_finite)) if not finite]
            if len(ranks) < self._world.size:
                return f"the loss is not finite on rank {', '.join(ranks)}"
            return "the loss is not finite"
        if not math.isfinite(norm) and self.scaler.get_scale() <= 1:
            return "the gradient is not finite"
        return None
