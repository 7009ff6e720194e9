"""The figures of the steps since the log's last line."""

import dataclasses

from maskmill_trainer.distributed.world import World
from maskmill_trainer.objectives.sums import Sums
from maskmill_trainer.step import Step


class Meter:
    def __init__(self) -> None:
        self.steps = 0
        self.sums = Sums()  # Of the steps without a fault.
        self._learning_rate = 0.0
        self._gradient_norm: float | None = None
        self._tokens = self._flops = self._seconds = self._waited = 0.0

    def add(self, step: Step, flops: int, seconds: float, waited: float) -> None:
        """`flops` and `waited` are this process's own."""
        self.steps += 1
        self._learning_rate = step.learning_rate
        if step.applied:
            self._gradient_norm = step.gradient_norm
        if not step.fault:
            self.sums = self.sums.plus(step.sums)
        self._tokens += step.sums.tokens
        self._flops += flops
        self._seconds += seconds
        self._waited += waited

    def figures(self, world: World, peak_tflops: float | None) -> dict[str, float | None]:
        flops, waited = (total / world.size for total in world.sum([self._flops, self._waited]))
        return {
            **dataclasses.asdict(self.sums.scores()),
            "learning_rate": self._learning_rate,
            "gradient_norm": self._gradient_norm,
            "tokens_per_second": self._tokens / self._seconds,
            "data_wait_seconds": waited,
            "data_wait_share": waited / self._seconds,
            "model_flops_utilisation": flops / self._seconds / (peak_tflops * 1e12) if peak_tflops else None,
        }
