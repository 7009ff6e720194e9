"""The length of a run, and the learning rate as a pure function of the step."""

import dataclasses
import math
from dataclasses import dataclass

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.specs.training import Lengths, TrainingSettings
from maskmill_trainer.optim import OPTIMIZERS

_HEAD_RATE = 1e-2  # A head on a frozen encoder is a shallow network, and can spoil nothing.


def head_steps_of(spec: TrainingSettings, lengths: Lengths, has_new_head: bool) -> int | None:
    """Return how many first steps train only the heads that the starting weights lack."""
    if not (has_new_head and spec.init_checkpoint):
        return None
    if spec.head_steps is None:
        free = lengths.steps - (lengths.warmup_steps or 0) - (lengths.decay_steps or 0)
        return min(lengths.steps // 10, 500, free)
    if spec.head_steps > lengths.steps:
        cause = Phrase("{head_steps} is more than the {:,} steps.", lengths.steps, head_steps=spec.head_steps)
        raise InputError(cause, "Lower it.")
    return spec.head_steps


@dataclass(frozen=True)
class Schedule:
    """Its fields are the settings of the same names, with their defaults worked out."""

    steps: int
    learning_rate: float
    warmup_steps: int
    start_warmup_step: int
    poly_power: float
    schedule: str
    decay_steps: int | None  # None unless the schedule has a stable phase.
    decay_shape: str
    final_rate_share: float
    head_steps: int | None  # They come before the warm-up.

    @staticmethod
    def of(spec: TrainingSettings, lengths: Lengths, width: int) -> "Schedule":
        """Work out the defaults for a run of these lengths, and a model of this width."""
        steps, warmup, decay = lengths
        if warmup is None:  # A branch's moments are warm already.
            warmup = 0 if spec.branch_from else min(steps // 10, 10_000, steps - (decay or 0))
        if decay is None and spec.has_stable_phase:
            decay = min(steps // 10, steps - warmup)
        rate = spec.learning_rate or OPTIMIZERS[spec.optimizer].usual_rate(width, spec.keeps_trained_words)
        return dataclasses.replace(
            Schedule.saved(spec), steps=steps, warmup_steps=warmup, decay_steps=decay, learning_rate=rate
        )

    @staticmethod
    def saved(settings: TrainingSettings) -> "Schedule":
        """Return the schedule of settings whose defaults are worked out already."""
        return Schedule(**{field.name: getattr(settings, field.name) for field in dataclasses.fields(Schedule)})

    @property
    def stable_until(self) -> int | None:
        """The last step whose weights no decay has touched, if the schedule has a stable phase."""
        return None if self.decay_steps is None else self.steps - self.decay_steps

    def rate(self, index: int) -> float:
        """Return the learning rate of an update. Updates count from 0."""
        if index < (self.head_steps or 0):
            return _HEAD_RATE * (1 - index / (self.head_steps or 1))
        shifted = index - self.start_warmup_step - (self.head_steps or 0)
        if shifted < 0:
            return 0.0
        if shifted < self.warmup_steps:
            return self.learning_rate * shifted / self.warmup_steps
        left = DECAYS[self.schedule](self, index)
        return self.learning_rate * (self.final_rate_share + (1 - self.final_rate_share) * left)

    def _polynomial(self, index: int) -> float:
        return math.pow(1 - index / self.steps, self.poly_power)  # BERT's: measured from 0, not from the warm-up.

    def _cosine(self, index: int) -> float:
        first = self.start_warmup_step + (self.head_steps or 0) + self.warmup_steps
        return (1 + math.cos(math.pi * (index - first) / max(1, self.steps - first))) / 2

    def _stable_then_decaying(self, index: int) -> float:
        done = max(0, index - (self.stable_until or 0)) / (self.decay_steps or 1)
        return 1 - (math.sqrt(done) if self.decay_shape == "1-sqrt" else done)


# By the setting `schedule`: the share of the decay that is still to come at an update, from 1 down to 0.
DECAYS = {"polynomial": Schedule._polynomial, "cosine": Schedule._cosine, "wsd": Schedule._stable_then_decaying}
