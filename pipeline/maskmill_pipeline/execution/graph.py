"""The Beam graph, which is the same on every runner. Elements are references, except in a shuffle.

It has one end and no side inputs, and lists its first work in `Create`, all of which Dask needs.
"""

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam

from maskmill_pipeline.stages import steps
from maskmill_pipeline.stages.preparation import Preparation
from maskmill_pipeline.stages.reporting import Reporter


def build_graph(pipeline: beam.Pipeline, preparation: Preparation, reporter: Reporter) -> None:
    def step(function: Callable[..., Iterator[Any]]) -> beam.PTransform:
        return beam.FlatMap(_watched, function, preparation, reporter).with_output_types(tuple[int, Any])

    tokenized = (
        pipeline
        | "NumberUnits" >> beam.Create([(number, None) for number in range(preparation.width)], reshuffle=False)
        | "SpreadUnits" >> beam.GroupByKey()
        | "Scan" >> step(steps.scan_unit)
        | "AwaitScans" >> beam.GroupByKey()
        | "Plan" >> step(steps.plan_dataset)
        | "SpreadChunks" >> beam.GroupByKey()
        | "Tokenize" >> step(steps.spill_chunk if preparation.spills else steps.shuffle_chunk)
    )
    if preparation.spills:
        tokenized = tokenized | "AwaitSpills" >> beam.GroupByKey() | "ListBuckets" >> step(steps.list_buckets)
    _ = (
        tokenized
        | "Exchange" >> beam.GroupByKey()
        | "BuildAndWrite" >> step(steps.build_bucket)
        | "CollectReceipts" >> beam.GroupByKey()
        | "Commit" >> step(steps.commit_dataset)
    )


def _watched(
    element: tuple[int, Any], function: Callable[..., Iterator[Any]], preparation: Preparation, reporter: Reporter
) -> Iterator[Any]:
    try:
        yield from function(preparation, reporter.send, *element)
    except Exception as error:
        reporter.fail(error)
        raise
