"""The Beam graph, which is the same on every runner. Elements are references, except in a shuffle.

It has one end and no side inputs, and lists its first work in `Create`, all of which Dask needs.
"""

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam

from maskmill_pipeline.stages import reporting
from maskmill_pipeline.stages import steps as stages
from maskmill_pipeline.stages.preparation import Preparation


def build_graph(pipeline: beam.Pipeline, job: Preparation) -> None:
    tokenized = (
        pipeline
        | "NumberSplits" >> beam.Create([(number, None) for number in range(job.width)], reshuffle=False)
        | "SpreadSplits" >> beam.GroupByKey()
        | "Scan" >> _stage(stages.scan_unit, job)
        | "AwaitScans" >> beam.GroupByKey()
        | "Plan" >> _stage(stages.plan_dataset, job)
        | "SpreadChunks" >> beam.GroupByKey()
        | "Tokenize" >> _stage(stages.spill_chunk if job.spec.spills else stages.shuffle_chunk, job)
    )
    if job.spec.spills:
        tokenized = tokenized | "AwaitSpills" >> beam.GroupByKey() | "ListBuckets" >> _stage(stages.list_buckets, job)
    _ = (
        tokenized
        | "Exchange" >> beam.GroupByKey()
        | "BuildAndWrite" >> _stage(stages.build_bucket, job)
        | "CollectReceipts" >> beam.GroupByKey()
        | "Commit" >> _stage(stages.commit_dataset, job)
    )


def _stage(function: Callable[..., Iterator[Any]], job: Preparation) -> beam.PTransform:
    return beam.FlatMap(_watched, function, job).with_output_types(tuple[int, Any])


def _watched(element: tuple[int, Any], function: Callable[..., Iterator[Any]], job: Preparation) -> Iterator[Any]:
    with reporting.watch_stage(job):
        yield from function(job, *element)
