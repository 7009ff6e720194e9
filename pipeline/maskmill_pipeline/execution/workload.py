"""A pipeline, as the graph and the runners see it. `prepare` and `clean` each describe themselves as one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from maskmill.events import Listener
from maskmill.specs.runners import RunnerSettings
from maskmill_pipeline.stages.folders import Folders
from maskmill_pipeline.stages.reporting import adding_up

# Takes the workload's settings, a listener, a key and its values. Yields keys and values for the next step.
Step = Callable[[Any, Listener, int, Any], Iterator[tuple[int, Any]]]


@dataclass(frozen=True)
class Workload:
    """A chain of steps. Each starts once the one before it has ended, and gets that one's outputs by key."""

    settings: Any  # What every worker is told.
    steps: Mapping[str, Step]  # By their names in the graph.
    units: int  # The first step has work for the keys below this.
    unit_size: int
    input_bytes: int
    folders: Folders
    last_file: str  # Its presence marks the output as whole.
    runner: RunnerSettings
    workers: int
    inputs: Sequence[str]
    # Returns a function that reports the progress that remote workers' files show.
    onlooker: Callable[[Any, Listener], Callable[[], None]]

    @property
    def width(self) -> int:
        """How many work items the graph starts with."""
        return self.units

    def run_here(
        self, listener: Listener, call: Callable[..., Iterable[Any]] = lambda step, *arguments: step(*arguments)
    ) -> None:
        """Run the steps in this thread and without Beam, which takes seconds to start. That suits a small input."""
        groups: dict[int, list[Any]] = {number: [None] for number in range(self.width)}
        send = adding_up(listener)
        for step in self.steps.values():
            earlier, groups = groups, defaultdict(list)
            for key, values in earlier.items():
                for new_key, value in call(step, self.settings, send, key, values):
                    groups[new_key].append(value)
