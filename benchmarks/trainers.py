"""Our training step and that of `transformers`, from the same weights, as contestants."""

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from benchmarks.turns import Turn
from maskmill import TrainSpec
from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.model_files.checkpoint import Checkpoint
from maskmill_trainer.checkpoint.weights import load_weights
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.data.batches import padded
from maskmill_trainer.data.loader import Loader
from maskmill_trainer.distributed.hardware import CPU_KERNEL_LIMITS, Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.objectives import make_model
from maskmill_trainer.optim import make_optimizer
from maskmill_trainer.step import Stepper

PRECISIONS = ("auto", "fp32", "bf16")  # The peer has no loss scaling, which fp16 needs.
_RATE = 1e-4
Inputs = dict[str, Tensor]


class Trainer(Protocol):
    hardware: Hardware

    def inputs(self, examples: Examples) -> Any:
        """What its loader would hand over."""

    def step(self, inputs: Any, rate: float) -> None: ...


class Ours:
    def __init__(self, spec: TrainSpec, pairs: bool) -> None:
        self.hardware = hardware = Hardware.choose(spec.device, spec.precision)
        checkpoint = Checkpoint(str(spec.init_checkpoint))
        model = make_model(checkpoint.architecture, pairs)
        load_weights(model, checkpoint.weights)
        model.to(hardware.device)
        if spec.compile:
            model.compile_with()
        self._stepper = Stepper(model, make_optimizer(model, spec), spec.seed, hardware, World(hardware.device))
        self._steps = 0

    def inputs(self, examples: Examples) -> Batch:
        batch = self._stepper.model.batch_of(examples, self.hardware.attention)
        return batch.pinned() if self.hardware.is_cuda else batch

    def step(self, inputs: Batch, rate: float) -> None:
        if fault := self._stepper.take(self._steps, [inputs], rate).fault:
            raise RuntimeError(f"A skipped step would be timed: {fault}.")
        self._steps += 1


class Peer:
    """A plain loop's step: rows padded to the longest, and our run's precision, clipping and fused AdamW."""

    def __init__(self, spec: TrainSpec, pairs: bool, attention: str = "sdpa", **options: Any) -> None:
        import transformers  # Here, so that it takes no memory in our process.

        transformers.logging.disable_progress_bar()
        self.hardware, self._max_norm = Hardware.choose(spec.device, spec.precision), spec.max_grad_norm
        for name in CPU_KERNEL_LIMITS:  # These suit our batches. The peer, in its own process, keeps PyTorch's.
            os.environ.pop(name, None)
        kind = transformers.AutoModelForPreTraining if pairs else transformers.AutoModelForMaskedLM
        model = kind.from_pretrained(spec.init_checkpoint, attn_implementation=attention, **options)
        self.model = model.to(self.hardware.device).train()
        self._forward = torch.compile(model) if spec.compile else model
        groups = [
            {"params": [each for each in model.parameters() if each.ndim > 1], "weight_decay": spec.weight_decay},
            {"params": [each for each in model.parameters() if each.ndim <= 1], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(groups, betas=(spec.beta1, spec.beta2), eps=spec.epsilon, fused=True)

    def inputs(self, examples: Examples) -> Any:
        tensors = padded(examples, self.model.config.pad_token_id, "next_sentence_label")
        return {name: each.pin_memory() if self.hardware.is_cuda else each for name, each in tensors.items()}

    def outputs(self, inputs: Inputs) -> Any:
        on_device = {name: each.to(self.hardware.device, non_blocking=True) for name, each in inputs.items()}
        with self.hardware.autocast():
            return self._forward(**on_device)

    def step(self, inputs: Any, rate: float) -> None:
        self.outputs(inputs).loss.backward()
        self.update(rate)

    def update(self, rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self._max_norm)
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        self._optimizer.step()
        self._optimizer.zero_grad()


def batches_by_turn(spec: TrainSpec, steps: int, turns: int) -> list[list[Examples]]:
    """The run's first batches."""
    loader = Loader.of(Dataset(spec.datasets[0]), spec.batch_size, spec.seed)
    return [[loader.batch(turn * steps + step) for step in range(steps)] for turn in range(turns)]


class TimedSteps:
    """A trainer as a contestant. Its inputs are made before the clock starts, as a loader's thread would."""

    def __init__(
        self, make: Callable[[], Trainer], warm_up: Sequence[Examples], turns: Sequence[Sequence[Examples]]
    ) -> None:
        self._trainer, self._turns = make(), turns
        self._train(warm_up)

    def take_turn(self, number: int) -> Turn:
        batches = self._turns[number]
        return Turn(sum(len(examples.input_ids) for examples in batches), self._train(batches))

    def _train(self, batches: Sequence[Examples]) -> float:
        ready = [self._trainer.inputs(examples) for examples in batches]
        started = time.perf_counter()
        for inputs in ready:
            self._trainer.step(inputs, _RATE)
        if self._trainer.hardware.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - started
