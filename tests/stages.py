"""Preparing a dataset with the real stages, one after another in this process, which saves starting Beam."""

import contextlib
from collections import Counter, defaultdict
from unittest import mock

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.events import ignore
from maskmill_pipeline import prepare
from maskmill_pipeline.stages import reporting
from maskmill_pipeline.stages import steps as stages
from maskmill_pipeline.stages.reporting import AlreadyPreparedError


def _grouped(stage, job, groups):
    results = defaultdict(list)
    for key, values in groups.items():
        for new_key, value in stage(job, key, values):
            results[new_key].append(value)
    return results


@contextlib.contextmanager
def this_process(job):
    def run(listener):
        exchange = (stages.spill_chunk, stages.list_buckets) if job.spec.spills else (stages.shuffle_chunk,)
        groups = {number: [None] for number in range(job.width)}
        try:
            stack.enter_context(mock.patch.multiple(reporting, send=listener, _done=Counter()))
            for stage in (
                stages.scan_unit,
                stages.plan_dataset,
                *exchange,
                stages.build_bucket,
                stages.commit_dataset,
            ):
                groups = _grouped(stage, job, groups)
        except AlreadyPreparedError:
            return "unchanged"
        return "prepared"

    with contextlib.ExitStack() as stack:
        yield run


@contextlib.contextmanager
def running_on(runner):
    with mock.patch("maskmill_pipeline.driver.runner_process", runner):
        yield


def prepared(out, *inputs, listener=ignore, **settings):
    prepare(PrepareSpec(inputs=inputs, out=out, **settings), listener)
    return Dataset(str(out))
