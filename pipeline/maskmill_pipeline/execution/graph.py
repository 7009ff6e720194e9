"""The Beam graph, which is the same on every runner. Elements are references, except in a shuffle.

It has one end and no side inputs, and lists its first work in `Create`, all of which Dask needs.
"""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from maskmill_pipeline.execution.workload import Step, Workload
from maskmill_pipeline.stages.reporting import Reporter


def build_graph(pipeline: beam.Pipeline, workload: Workload, reporter: Reporter) -> None:
    keyed = pipeline | "NumberUnits" >> beam.Create([(key, None) for key in range(workload.width)], reshuffle=False)
    for name, step in workload.steps.items():
        work = beam.FlatMap(_watched, step, workload.settings, reporter).with_output_types(tuple[int, Any])
        keyed = keyed | f"GroupFor{name}" >> beam.GroupByKey() | name >> work


def _watched(element: tuple[int, Any], step: Step, settings: Any, reporter: Reporter) -> Iterator[Any]:
    try:
        yield from step(settings, reporter.send, *element)
    except Exception as error:
        reporter.fail(error)
        raise
