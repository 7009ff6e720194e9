"""The log's lines about training. Each sums up the steps since the last."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from maskmill.runs.scores import plain_figures
from maskmill.runs.state import RunState
from maskmill_trainer.objectives.sums import Sums

WriteLine = Callable[[str, Mapping[str, float | None]], None]  # Takes the split and the figures.


@dataclass(frozen=True)
class Step:
    """What a step did, the same in every process. If not applied, it left the weights and the optimizer alone."""

    sums: Sums
    learning_rate: float
    gradient_norm: float  # Before clipping.
    loss_scale: float | None  # After the step, where there is one.
    applied: bool
    fault: str | None  # What was not finite. An overflow that a lower loss scale may mend is no fault.
    summed: Mapping[str, list[float]]  # All that the processes exchanged.


class TrainingLog:
    def __init__(self, state: RunState, datasets: Sequence[str], peak_tflops: float | None, write: WriteLine) -> None:
        self._state, self._datasets, self._peak_tflops, self._write = state, datasets, peak_tflops, write
        self.figures: dict[str, float] = {}  # Of the last line.
        self._start_line()

    def _start_line(self) -> None:
        self._latest: Step | None = None
        self._sums = Sums()  # Of the steps without a fault.
        self._gradient_norm: float | None = None
        self._tokens = self._flops = self._seconds = self._waited = 0.0

    def add(self, step: Step, flops: float, seconds: float, waited: float) -> None:
        """Count a step. `flops`, and the seconds `waited` for data, are means over the processes."""
        self._latest = step
        if step.applied:
            self._gradient_norm = step.gradient_norm
        if not step.fault:
            self._sums = self._sums.plus(step.sums)
        self._tokens += step.sums.tokens
        self._flops += flops
        self._seconds += seconds
        self._waited += waited

    def write_line(self) -> None:
        """Write a line, if a step has been taken since the last."""
        if not self._latest:
            return
        state, seconds, peak = self._state, self._seconds, self._peak_tflops
        state.train = self._sums.scores()
        flops, waited = self._flops, self._waited
        figures = {
            **plain_figures(state.train),
            **self._sums.means(),
            "learning_rate": self._latest.learning_rate,
            "gradient_norm": self._gradient_norm,
            "tokens_per_second": self._tokens / seconds,
            "data_wait_seconds": waited,
            "data_wait_share": waited / seconds,
            "model_flops_utilisation": flops / seconds / (peak * 1e12) if peak else None,
            "tokens": state.tokens,
            "skipped_steps": state.skipped_steps,
        }
        if len(self._datasets) > 1:
            figures |= {f"tokens/{name}": data.tokens for name, data in zip(self._datasets, state.data, strict=True)}
        if self._latest.loss_scale is not None:
            figures["loss_scale"] = self._latest.loss_scale
        self.figures = {name: value for name, value in figures.items() if value is not None}
        self._start_line()
        self._write("train", figures)
