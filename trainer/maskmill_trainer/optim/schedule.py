"""The length of a run, and the learning rate as a pure function of the step."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from maskmill.specs.training import Lengths, TrainSpec


@dataclass(frozen=True)
class Schedule:
    """Its fields are the settings of the same names, with their defaults worked out."""

    steps: int
    learning_rate: float
    warmup_steps: int
    start_warmup_step: int = 0
    poly_power: float = 1.0
    schedule: str = "polynomial"
    decay_steps: int | None = None
    decay_shape: str = "linear"
    final_rate_share: float = 0.0

    @staticmethod
    def of(spec: TrainSpec, lengths: Lengths, width: int) -> "Schedule":
        steps, warmup_steps, decay_steps = lengths
        if warmup_steps is None:  # A branch's moments are warm already.
            warmup_steps = 0 if spec.branch_from else min(steps // 10, 10_000, steps - (decay_steps or 0))
        if decay_steps is None and spec.schedule == "wsd":
            decay_steps = min(steps // 10, steps - warmup_steps)
        if spec.optimizer == "lamb":  # Its rate is relative to each tensor's norm, so the width does not matter.
            usual = 3.5e-4 if spec.init_checkpoint else 1.76e-3
        else:
            usual = 5e-5 if spec.init_checkpoint else 0.128 / max(128, width)
        worked_out = {"steps": steps, "warmup_steps": warmup_steps, "decay_steps": decay_steps}
        return Schedule.saved({**spec.model_dump(), **worked_out, "learning_rate": spec.learning_rate or usual})

    @staticmethod
    def saved(settings: Mapping[str, Any]) -> "Schedule":
        return Schedule(
            **{field.name: settings[field.name] for field in dataclasses.fields(Schedule) if field.name in settings}
        )

    @property
    def stable_until(self) -> int | None:
        """The last step whose weights no decay has touched, under wsd."""
        return self.steps - (self.decay_steps or 0) if self.schedule == "wsd" else None

    def rate(self, index: int) -> float:
        """Updates count from 0."""
        shifted = index - self.start_warmup_step
        if shifted < 0:
            return 0.0
        if shifted < self.warmup_steps:
            return self.learning_rate * shifted / self.warmup_steps
        return self.learning_rate * (self.final_rate_share + (1 - self.final_rate_share) * self._left(index))

    def _left(self, index: int) -> float:
        """From 1 down to 0."""
        if self.stable_until is not None:
            done = max(0, index - self.stable_until) / (self.decay_steps or 1)
            return 1 - (math.sqrt(done) if self.decay_shape == "1-sqrt" else done)
        if self.schedule == "cosine":
            first = self.start_warmup_step + self.warmup_steps
            return (1 + math.cos(math.pi * (index - first) / max(1, self.steps - first))) / 2
        return math.pow(1 - index / self.steps, self.poly_power)  # BERT's: measured from 0, not from the warm-up.
