"""Scoring a model on a split, each example exactly once."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.data.fit import DataShape, split_to_score
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, Progress, ignore
from maskmill.model_files.checkpoint import Checkpoint
from maskmill.runs.scores import Scores
from maskmill.specs.training import EvalSpec
from maskmill_trainer.checkpoint.weights import SENTENCE_HEAD, WORD_HEAD, load_weights
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware, explain_failures
from maskmill_trainer.distributed.world import World, joined
from maskmill_trainer.objectives.model import Model, make_model
from maskmill_trainer.objectives.sums import Sums, Totals, summed_losses


def evaluate(spec: EvalSpec, listener: Listener = ignore) -> Scores:
    """Under torchrun the processes share the examples, and each gets the whole result."""
    hardware = Hardware.choose(spec.device, spec.precision)
    with joined(hardware.device) as world, explain_failures(f"Lower --batch-size (it is {spec.batch_size})."):
        listener = listener if world.is_first else ignore
        with world.together():
            dataset = Dataset(spec.dataset)
            split = split_to_score(spec, dataset.manifest)
            model = _load(spec, dataset, split, listener).to(hardware.device)
        scorer = Scorer(model, hardware, world, spec.batch_size)
        scores = scorer.score(dataset, split, spec.max_examples, listener)
    if not scores.is_finite:
        fix = "Use --precision fp32." if hardware.precision == "fp16" else "Use an earlier checkpoint."
        raise InputError(f"The loss of {spec.checkpoint} is not finite in {hardware.precision}. {fix}")
    return scores


def _load(spec: EvalSpec, dataset: Dataset, split: str, listener: Listener) -> Model:
    pairs, checkpoint = dataset.split(split).has_pairs, Checkpoint(spec.checkpoint, spec.model)
    checkpoint.verify(listener)
    model = make_model(
        checkpoint.fitted(DataShape.of(dataset.manifest, dataset.known_tokenizer, split), listener), pairs
    )
    mismatch = load_weights(model, checkpoint.weights)
    if WORD_HEAD in mismatch.heads:
        fix = "Train from it instead."
        if checkpoint.weights.suffix == ".index":
            fix = "MLPerf's TF2 checkpoint is the encoder alone: score its TF1 one, model.ckpt-28252."
        raise InputError(f"{spec.checkpoint} has no {WORD_HEAD}, so it cannot be scored. {fix}")
    for line in mismatch.lines(checkpoint, "that is not scored"):
        listener(Notice(line))
    model.pairs = pairs and SENTENCE_HEAD not in mismatch.heads
    return model


class Scorer:
    def __init__(self, model: Model, hardware: Hardware, world: World, batch_size: int) -> None:
        self._model, self._hardware, self._world, self._batch_size = model, hardware, world, batch_size

    def score(
        self,
        dataset: Dataset,
        split: str,
        most_rows: int | None = None,
        listener: Listener = ignore,
        give_up: Callable[[], bool] = lambda: False,
    ) -> Scores:
        """Once `give_up` is true, a process leaves out the rest of its examples."""
        total = min(dataset.split(split).rows, most_rows or dataset.split(split).rows)

        def own_batches() -> Iterator[Batch]:
            for done, examples in self._share(dataset, split, total):
                if give_up():
                    return
                listener(Progress("Evaluating", done, total, "examples"))
                yield Batch.of(examples, self._hardware.attention)

        scores = self.score_batches(own_batches())
        if scores.num_examples == total:
            listener(Progress("Evaluating", total, total, "examples"))
        return scores

    @torch.no_grad()
    def score_batches(self, batches: Iterator[Batch]) -> Scores:
        totals, was_training = Totals(self._hardware.device), self._model.training
        self._model.eval()
        try:
            with self._world.together():
                for batch in batches:
                    summed_losses(self._model, batch, self._hardware, totals)
        finally:
            self._model.train(was_training)
        return Sums(*self._world.sum(totals.sums())).scores()

    def _share(self, dataset: Dataset, split: str, total: int) -> Iterator[tuple[int, Examples]]:
        """The processes take batches in turn. Each comes with the number of examples before it."""
        turn = done = 0
        for block in dataset.masked_blocks(split, total):
            for start in range(0, len(block), self._batch_size):
                if turn % self._world.size == self._world.rank:
                    yield done + start, block.take(np.arange(start, min(start + self._batch_size, len(block))))
                turn += 1
            done += len(block)
