"""Making the next steps' micro-batches in a thread, while the device works on this one's."""

import dataclasses
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch

from maskmill.data.examples import Examples
from maskmill.runs.state import RunSettings
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.data.candidates import CandidateSampler
from maskmill_trainer.data.loader import Loader
from maskmill_trainer.data.ramps import Ramps
from maskmill_trainer.distributed.world import World

_STEPS_AHEAD = 2


class Fetched(NamedTuple):
    batches: list[Batch]
    tokens: list[int]  # From each dataset.


class Prefetcher:
    def __init__(
        self,
        loader: Loader,
        batch_of: Callable[[Examples], Batch],
        settings: RunSettings,
        world: World,
        sampler: CandidateSampler | None = None,
    ) -> None:
        self._loader, self._batch_of, self._settings = loader, batch_of, settings
        self._world, self._sampler = world, sampler
        self._thread = ThreadPoolExecutor(1, "maskmill-prefetch")
        self._pending: dict[int, Future[Fetched]] = {}

    def fetch(self, index: int) -> Fetched:
        """Return this process's micro-batches of a step. A fault in the data is raised at the step that needs it."""
        for wanted in range(index, min(index + _STEPS_AHEAD + 1, self._settings.steps)):
            if wanted not in self._pending:
                self._pending[wanted] = self._thread.submit(self._make, wanted, self._settings)
        return self._pending.pop(index).result()

    def peek(self, index: int) -> Fetched | None:
        """Return what `fetch` will, if that is ready and has no fault."""
        future = self._pending.get(index)
        return future.result() if future and future.done() and not future.exception() else None

    def follow(self, settings: RunSettings) -> None:
        """Make micro-batches by these settings from now on, and forget those that are made."""
        self._settings = settings
        self._pending.clear()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _make(self, index: int, settings: RunSettings) -> Fetched:
        parts = self._loader.parts(index, self._world.rank, self._world.size, Ramps.of(settings))
        examples = Examples.join(list(parts.values()))
        batches = [self._batch_of(part) for part in examples.in_batches(settings.micro_batch_size)]
        if self._sampler:
            for number, batch in enumerate(batches):
                candidates = self._sampler.draw(batch.masked_lm_ids.numpy(), index, self._world.rank, number)
                batches[number] = dataclasses.replace(batch, candidates=candidates)
        if self._world.device.type == "cuda":
            torch.cuda.set_device(self._world.device)  # A new thread would pin through GPU 0, and take memory there.
            batches = [batch.pinned() for batch in batches]
        return Fetched(batches, [len(parts[n].input_ids) if n in parts else 0 for n in range(len(self._loader.feeds))])
