"""`train --dry-run`: the plan of a run, and how long each size of model would take."""

from dataclasses import dataclass
from typing import Any

from maskmill.events import Listener
from maskmill.runs.budget import as_settings
from maskmill.runs.mix import Mix
from maskmill.specs.training import TrainSpec
from maskmill.system.tables import table
from maskmill.system.units import duration
from maskmill_trainer.budget.planning import Planner
from maskmill_trainer.distributed.hardware import Hardware, gpu_count
from maskmill_trainer.setup.branching import with_inherited


@dataclass(frozen=True)
class SizeForecast:
    model: str
    tokens_per_second: float
    is_measured: bool  # If not, it is worked out from a smaller size.
    seconds_a_pass: float  # Over the text.
    tokens: int  # That the run would train on.
    seconds: float  # Of its steps.


@dataclass(frozen=True)
class Preview:
    model: str
    chosen: dict[str, Any]  # Empty without a budget.
    sizes: list[SizeForecast]

    def __str__(self) -> str:
        rows = [["Model", "tokens a second", "one pass over the text", "tokens in this run", "its steps take"]]
        for size in self.sizes:
            speed = f"{'' if size.is_measured else 'about '}{size.tokens_per_second:,.0f}"
            name = size.model + (" (this run)" if size.model == self.model else "")
            rows.append([name, speed, duration(size.seconds_a_pass), f"{size.tokens:,}", duration(size.seconds)])
        return table(rows) + (f"\nThe budget would choose: {as_settings(self.chosen)}" if self.chosen else "")


def preview(spec: TrainSpec, listener: Listener) -> Preview:
    """Measure this machine, and write nothing."""
    spec = with_inherited(spec)
    mix, hardware = Mix(spec, listener), Hardware.choose(spec.device, spec.precision)
    planner = Planner(spec, mix, hardware, spec.processes or max(1, gpu_count(spec.device)))
    seconds, own = spec.budget or 0, spec.model or spec.first_weights
    candidates, chosen = list(planner.candidates(seconds)), {}
    if spec.budget:
        best = planner.best_of(candidates, seconds)
        own, chosen = own or best.name, planner.plan(best, seconds).chosen
        for notice in planner.advice(best, seconds):
            listener(notice)

    sizes = []
    for each in candidates:
        if spec.budget:
            tokens = planner.tokens_in(seconds, each.speed)
        else:
            tokens = mix.lengths(spec).steps * planner.step_tokens(0)
        in_a_step = planner.step_tokens(tokens)
        speed = in_a_step / each.speed.step_seconds(in_a_step)
        name = each.name or str(own)
        sizes.append(
            SizeForecast(name, speed, each.is_measured, planner.text_tokens / speed, round(tokens), tokens / speed)
        )
    return Preview(own or mix.shape.usual_model, chosen, sizes)
