"""Preparing a dataset with the real stages, one after another in this process, which saves starting Beam."""

import contextlib
from collections import defaultdict
from unittest import mock

from maskmill import PrepareSpec
from maskmill.dataset import Dataset
from maskmill.events import ignore
from maskmill_pipeline import prepare, stages
from maskmill_pipeline.reporting import AlreadyPreparedError


def _grouped(stage, job, groups):
    results = defaultdict(list)
    for key, values in groups.items():
        for new_key, value in stage(job, key, values):
            results[new_key].append(value)
    return results


@contextlib.contextmanager
def _runner_process(job):
    def run(listener):
        exchange = (stages.spill_chunk, stages.list_buckets) if job.spec.spills else (stages.shuffle_chunk,)
        groups = {number: [None] for number in range(job.width)}
        try:
            for stage in (
                stages.scan_split,
                stages.plan_dataset,
                *exchange,
                stages.build_bucket,
                stages.commit_dataset,
            ):
                groups = _grouped(stage, job, groups)
        except AlreadyPreparedError:
            return "unchanged"
        return "prepared"

    yield run


def without_beam():
    return mock.patch("maskmill_pipeline.preparation.runner_process", _runner_process)


def prepared(out, *inputs, listener=ignore, **settings):
    with without_beam():
        prepare(PrepareSpec(inputs=inputs, out=out, **settings), listener)
    return Dataset(str(out))
