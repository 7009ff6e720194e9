"""Scoring a model on a split, each example exactly once."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.events import Listener, Progress, ignore
from maskmill.runs.scores import Scores
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.judging.yardstick import Frequencies, Yardstick
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.objectives.sums import Sums, Totals


class Scorer:
    def __init__(self, model: Model, hardware: Hardware, world: World, batch_size: int) -> None:
        self.model, self._hardware, self.world, self.batch_size = model, hardware, world, batch_size
        self._frequencies: dict[Dataset, Frequencies] = {}

    def score(
        self,
        dataset: Dataset,
        split: str,
        most_rows: int | None = None,
        listener: Listener = ignore,
        give_up: Callable[[], bool] = lambda: False,
    ) -> Scores:
        """Score a split's first `most_rows`, or all. Once `give_up()` is true, a process leaves out the rest."""
        total = min(dataset.split(split).rows, most_rows or dataset.split(split).rows)

        frequencies = self._frequencies.setdefault(dataset, Frequencies(dataset, self.world, listener))
        mask_id = dataset.known_tokenizer.special_ids.mask if dataset.known_tokenizer else None
        yardstick = Yardstick(dataset.split(split), frequencies.losses(self.model.config.vocab_size), mask_id)
        totals = Totals(self.model, self._hardware)
        with self._evaluating():
            for done, examples in self._share(dataset, split, total):
                if give_up():
                    break
                listener(Progress("Evaluating", done, total, "examples"))
                totals.add(self.model.batch_of(examples, self._hardware.attention))
                losses = totals.latest_losses["masked_lm"].cpu().double().numpy()
                yardstick.add(examples.documents().longest_first(), losses)
        scores = yardstick.added_to(totals.sums().over(self.world).scores(), self.world)
        if scores.num_examples == total:
            listener(Progress("Evaluating", total, total, "examples"))
        return scores

    def sums_of(self, batches: Iterable[Batch]) -> Sums:
        """Run this process's batches without dropout, and return the sums of all processes."""
        totals = Totals(self.model, self._hardware)
        with self._evaluating():
            for batch in batches:
                totals.add(batch)
        return totals.sums().over(self.world)

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        was_training = self.model.training
        self.model.eval()
        try:
            with torch.no_grad(), self.world.together():
                yield
        finally:
            self.model.train(was_training)

    def _share(self, dataset: Dataset, split: str, total: int) -> Iterator[tuple[int, Examples]]:
        """Yield this process's batches, each with the number of examples before it. The processes take turns."""
        turn = done = 0
        for block in dataset.masked_blocks(split, total):
            for start in range(0, len(block), self.batch_size):
                if turn % self.world.size == self.world.rank:
                    yield done + start, block.take(np.arange(start, min(start + self.batch_size, len(block))))
                turn += 1
            done += len(block)
