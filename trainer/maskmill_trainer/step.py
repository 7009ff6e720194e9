"""One optimizer step, over all micro-batches and processes. It waits for the device once."""

import contextlib
import math
from collections.abc import Callable, Collection, Sequence

import torch
from torch.nn.parallel import DistributedDataParallel

from maskmill.numeric import draws
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware, is_out_of_memory
from maskmill_trainer.distributed.world import Addends, World
from maskmill_trainer.metrics.training_log import Step
from maskmill_trainer.objectives.masked_lm import WORD_BIAS
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.objectives.sums import Sums, Totals
from maskmill_trainer.optim.optimizer import Optimizer


class BatchTooLargeError(torch.OutOfMemoryError):
    """Memory ran out before the step had changed anything, so it can be taken again."""


class Stepper:
    def __init__(self, model: Model, optimizer: Optimizer, seed: int, hardware: Hardware, world: World) -> None:
        self.model, self._optimizer, self._seed, self._hardware, self._world = model, optimizer, seed, hardware, world
        # The last bits of the gradient's norm depend on this order, and a stored run must go on exactly as it began.
        weights = dict(model.named_parameters())
        self._weights = [weights[name] for name in sorted(weights, key=lambda name: name != WORD_BIAS)]
        self._shared = (
            DistributedDataParallel(model, gradient_as_bucket_view=True, forward_sync_buffers=False)
            if world.size > 1
            else None
        )
        self._only: Collection[str] | None = None
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

    def train_only(self, names: Collection[str] | None) -> None:
        """Freeze all weights but the named ones, or none. The backward pass then stops where those end."""
        if names != self._only:
            self._only = names
            for name, weight in self.model.named_parameters():
                weight.requires_grad_(names is None or name in names)

    def take(
        self,
        index: int,
        batches: Sequence[Batch],
        rate: float,
        counts: Sequence[float] | None = None,
        news: Callable[[], Addends] = dict,
    ) -> Step:
        """Take the step with this index on this process's micro-batches. Skip the update unless all is finite.

        Besides the gradients, the processes exchange one vector, which also sums the caller's `news`. That is asked
        for while the device is busy. Without `counts`, the sum of their `counts_of`, they need another exchange.
        """
        torch.manual_seed(int(draws.stream(self._seed, "dropout", index, self._world.rank)))
        try:
            totals = self._accumulate(batches, counts)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            self._optimizer.zero_grad()
            raise BatchTooLargeError(str(error)) from None
        summed = self._world.sum_each({**totals.addends(), "gradient": self._clip(), **news()})
        sums, (norm, old_scale, new_scale) = totals.sums_from(summed), summed["gradient"]
        fault = self._fault(totals, sums, norm, old_scale)
        if applied := math.isfinite(norm) and not fault:
            for group in self._optimizer.param_groups:
                group["lr"] = rate
            self._optimizer.step()
        self._optimizer.zero_grad()
        return Step(sums, rate, norm, new_scale if self.scaler.is_enabled() else None, applied, fault, summed)

    def counts_of(self, batches: Sequence[Batch]) -> list[float]:
        """Return, for each objective, these batches' part of what its summed loss is divided by."""
        return [sum(map(objective.total_weight, batches)) for objective in self.model.objectives.values()]

    def accumulate_gradients(self, batches: Sequence[Batch]) -> Sums:
        """Add up the gradients of the micro-batches without an update, and return this process's sums."""
        return self._accumulate(batches, None).sums()

    def _accumulate(self, batches: Sequence[Batch], counts: Sequence[float] | None) -> Totals:
        """Divide each loss by the whole batch's count, so that the gradient does not depend on how that is cut up."""
        counts = counts or self._world.sum(self.counts_of(batches))
        divisors = {name: count or 1 for name, count in zip(self.model.objectives, counts, strict=True)}
        shared = self._shared if self._only is None else None  # It would wait for the frozen weights' gradients.
        totals = Totals(self.model, self._hardware, shared)
        for number, batch in enumerate(batches, 1):
            # The processes exchange their gradients only in the last backward pass.
            with shared.no_sync() if shared and number < len(batches) else contextlib.nullcontext():
                loss = torch.stack([summed / divisors[name] for name, summed in totals.add(batch).items()]).sum()
                torch.autograd.backward(self.scaler.scale(loss * self._world.size))  # DDP takes the mean.
        if self._shared and not shared:
            for weight in self._weights:
                if weight.grad is not None:
                    torch.distributed.all_reduce(weight.grad.div_(self._world.size))
        return totals

    def _clip(self) -> torch.Tensor:
        """Clip the gradient and adapt the loss's scale. Return the norm, and the scale before and after.

        These are the same in every process, so all but the first return zeros to be summed.
        """
        self.scaler.unscale_(self._optimizer)
        norm = torch.nn.utils.clip_grad_norm_(self._weights, self._optimizer.settings.max_grad_norm or math.inf)
        old_scale = self.scaler.scale(torch.ones_like(norm))
        self.scaler.update()
        figures = torch.stack([norm, old_scale, self.scaler.scale(torch.ones_like(norm))])
        return figures if self._world.is_first else torch.zeros_like(figures)

    def _fault(self, own: Totals, of_all: Sums, norm: float, scale: float) -> str | None:
        if not of_all.is_finite:
            ranks = [str(rank) for rank, finite in enumerate(self._world.gather(own.sums().is_finite)) if not finite]
            if len(ranks) < self._world.size:
                return f"the loss is not finite on rank {', '.join(ranks)}"
            return "the loss is not finite"
        if not math.isfinite(norm) and scale <= 1:
            return "the gradient is not finite"
        return None
