"""The Beam graph, which is the same on every runner. Elements are references, except in a shuffle.

It has one end and no side inputs, and lists its first work in `Create`, all of which Dask needs.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from maskmill_pipeline.execution.workload import Step, Workload
from maskmill_pipeline.stages.reporting import Reporter

RunStep = Callable[[str, list[Any]], Iterable[Any]]  # Takes a step's name and its items, and yields their outputs.


def build_graph(pipeline: beam.Pipeline, workload: Workload, reporter: Reporter) -> None:
    """Have the runner's own workers do the steps."""
    _chain(pipeline, workload, lambda name: beam.FlatMap(_watched, workload.steps[name], workload.settings, reporter))


def build_local_graph(pipeline: beam.Pipeline, workload: Workload, run_step: RunStep) -> None:
    """Have one function do each step, for all of its items at once."""
    _chain(pipeline, workload, lambda name: beam.ParDo(_WholeBundle(name, run_step)))


def _chain(pipeline: beam.Pipeline, workload: Workload, work: Callable[[str], beam.ParDo]) -> None:
    keyed = pipeline | "NumberUnits" >> beam.Create([(key, None) for key in range(workload.width)], reshuffle=False)
    for name in workload.steps:
        keyed = keyed | f"GroupFor{name}" >> beam.GroupByKey() | name >> work(name).with_output_types(tuple[int, Any])


class _WholeBundle(beam.DoFn):  # type: ignore[misc]
    def __init__(self, name: str, run_step: RunStep) -> None:
        self._name, self._run_step = name, run_step

    def start_bundle(self) -> None:
        self._items: list[Any] = []

    def process(self, item: tuple[int, Iterable[Any]]) -> None:
        self._items.append((item[0], list(item[1])))

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._run_step(self._name, self._items))


def _watched(element: tuple[int, Any], step: Step, settings: Any, reporter: Reporter) -> Iterator[Any]:
    try:
        yield from step(settings, reporter.send, *element)
    except Exception as error:
        reporter.fail(error)
        raise
