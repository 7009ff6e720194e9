"""Losses as sums, so that batches of any size and mask count, zero included, add up exactly."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from maskmill.numeric.arrays import Array
from maskmill.runs.scores import Scores
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import Addends, World
from maskmill_trainer.objectives.model import Model


@dataclass(frozen=True)
class Sums:
    examples: float = 0
    tokens: float = 0
    # For each objective: its summed loss, its right predictions, and all its predictions.
    tallies: Mapping[str, Array] = field(default_factory=dict)

    def plus(self, later: "Sums") -> "Sums":
        tallies = {name: self.tallies.get(name, 0) + tally for name, tally in later.tallies.items()}
        return Sums(self.examples + later.examples, self.tokens + later.tokens, tallies)

    def over(self, world: World) -> "Sums":
        """Return the sums of all processes."""
        examples, tokens, *rest = world.sum([self.examples, self.tokens, *np.ravel(list(self.tallies.values()))])
        return Sums(examples, tokens, dict(zip(self.tallies, np.reshape(rest, (-1, 3)), strict=True)))

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(tally).all() for tally in self.tallies.values())

    def means(self) -> dict[str, float]:
        """Return the loss and the accuracy of each objective that had something to predict."""
        means: dict[str, float] = {}
        for name, (loss, right, count) in self.tallies.items():
            if count:
                means |= {f"{name}_loss": float(loss / count), f"{name}_accuracy": float(right / count)}
        return means

    def scores(self) -> Scores:
        means = self.means()
        return Scores(
            masked_lm_loss=means.get("masked_lm_loss"),
            masked_lm_accuracy=means.get("masked_lm_accuracy"),
            num_masked=int(self.tallies.get("masked_lm", [0])[-1]),
            next_sentence_loss=means.get("next_sentence_loss"),
            next_sentence_accuracy=means.get("next_sentence_accuracy"),
            num_examples=int(self.examples),
        )


class Totals:
    """Runs a model on batches, and adds up its results. They stay on the device, so that a GPU need not wait."""

    def __init__(self, model: Model, hardware: Hardware, wrapped: nn.Module | None = None) -> None:
        """Start at zero. `wrapped` is called in the model's place, and shares its gradients with other processes."""
        self._model, self._forward, self._hardware = model, wrapped or model, hardware
        self._scored = {name: torch.zeros(2, dtype=torch.float64, device=hardware.device) for name in model.objectives}
        self._predictions = dict.fromkeys(model.objectives, 0)
        self._examples = self._tokens = 0
        self.latest_losses: dict[str, Tensor] = {}  # Of each prediction in the last batch, by objective.

    def add(self, batch: Batch) -> dict[str, Tensor]:
        """Run a batch, and return each objective's summed loss to train on."""
        batch = batch.to(self._hardware.device)
        with self._hardware.autocast():
            outputs = self._forward(batch)
        self._examples += batch.examples
        self._tokens += len(batch.tokens.ids)
        losses = {}
        for name, objective in self._model.objectives.items():
            if scored := objective.score(outputs[name], batch):
                loss, self.latest_losses[name] = scored.losses.sum(), scored.losses.detach()
                self._scored[name] += torch.stack([loss.detach().double(), scored.right.double()])
                self._predictions[name] += len(scored.losses)
                losses[name] = loss if scored.weights is None else (scored.losses * scored.weights).sum()
        return losses

    def addends(self) -> Addends:
        """Return the results so far without waiting for the device. `sums_from` reads them once they are summed."""
        counts = [self._examples, self._tokens, *self._predictions.values()]
        return {"scored": torch.cat(list(self._scored.values())), "counts": counts}

    def sums_from(self, summed: Mapping[str, list[float]]) -> Sums:
        examples, tokens, *predictions = summed["counts"]
        tallies = np.column_stack([np.reshape(summed["scored"], (-1, 2)), predictions])
        return Sums(examples, tokens, dict(zip(self._scored, tallies, strict=True)))

    def sums(self) -> Sums:
        """Return this process's own sums."""
        return self.sums_from(World(self._hardware.device).sum_each(self.addends()))
