"""Making the next steps' micro-batches in a thread, while the device works on this one's."""

from concurrent.futures import Future, ThreadPoolExecutor

import torch

from maskmill_trainer.batch import Batch
from maskmill_trainer.hardware import Hardware
from maskmill_trainer.loader import Loader
from maskmill_trainer.world import World

_STEPS_AHEAD = 2


class Prefetcher:
    def __init__(self, loader: Loader, micro_batch_size: int, steps: int, hardware: Hardware, world: World) -> None:
        self._loader, self._micro_batch_size, self._steps = loader, micro_batch_size, steps
        self._hardware, self._world = hardware, world
        self._thread = ThreadPoolExecutor(1, "maskmill-prefetch")
        self._pending: dict[int, Future[list[Batch]]] = {}

    def fetch(self, index: int) -> list[Batch]:
        """This process's micro-batches of a step. A fault in the data is raised only at the step that needs it."""
        for wanted in range(index, min(index + _STEPS_AHEAD + 1, self._steps)):
            if wanted not in self._pending:
                self._pending[wanted] = self._thread.submit(self._make, wanted)
        return self._pending.pop(index).result()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _make(self, index: int) -> list[Batch]:
        parts = self._loader.batch(index, self._world.rank, self._world.size).in_batches(self._micro_batch_size)
        batches = [Batch.of(part, self._hardware.attention) for part in parts]
        if not self._hardware.is_cuda:
            return batches
        torch.cuda.set_device(self._hardware.device)  # A new thread would pin through GPU 0, and take memory there.
        return [batch.pinned() for batch in batches]
