"""The length of a run, and the learning rate as a pure function of the step."""

import math
from dataclasses import dataclass

from maskmill.specs.training import TrainSpec


@dataclass(frozen=True)
class Schedule:
    """Its fields are the settings of the same names, with their defaults worked out."""

    steps: int
    learning_rate: float
    warmup_steps: int
    start_warmup_step: int = 0
    poly_power: float = 1.0

    @staticmethod
    def of(spec: TrainSpec, epoch_rows: int, width: int) -> "Schedule":
        steps = spec.steps_over(epoch_rows)
        warmup_steps = min(steps // 10, 10_000) if spec.warmup_steps is None else spec.warmup_steps
        if spec.optimizer == "lamb":  # Its rate is relative to each tensor's norm, so the width does not matter.
            usual = 3.5e-4 if spec.init_checkpoint else 1.76e-3
        else:
            usual = 5e-5 if spec.init_checkpoint else 0.128 / max(128, width)
        return Schedule(steps, spec.learning_rate or usual, warmup_steps, spec.start_warmup_step, spec.poly_power)

    def rate(self, index: int) -> float:
        """BERT's and MLPerf's. Updates count from 0, and the decay is measured from there, not from the warm-up."""
        shifted = index - self.start_warmup_step
        if shifted < 0:
            return 0.0
        if shifted < self.warmup_steps:
            return self.learning_rate * shifted / self.warmup_steps
        return self.learning_rate * math.pow(1 - index / self.steps, self.poly_power)
