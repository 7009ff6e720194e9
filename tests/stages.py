"""Preparing a dataset with the real stages, one after another in this process, which saves starting Beam."""

import contextlib
from collections import defaultdict
from unittest import mock

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.errors import is_installed
from maskmill.events import ignore
from maskmill_pipeline import prepare
from maskmill_pipeline.stages import steps
from maskmill_pipeline.stages.reporting import adding_up


@contextlib.contextmanager
def this_process(preparation, call=lambda step, *arguments: step(*arguments)):
    def run(listener):
        exchange = (steps.spill_chunk, steps.list_buckets) if preparation.spills else (steps.shuffle_chunk,)
        groups, send = {number: [None] for number in range(preparation.width)}, adding_up(listener)
        for step in (steps.scan_unit, steps.plan_dataset, *exchange, steps.build_bucket, steps.commit_dataset):
            earlier, groups = groups, defaultdict(list)
            for key, values in earlier.items():
                for new_key, value in call(step, preparation, send, key, values):
                    groups[new_key].append(value)

    yield run


@contextlib.contextmanager
def running_on(runner):
    with mock.patch("maskmill_pipeline.driver.runner_process", runner), contextlib.ExitStack() as stack:
        if runner is this_process and not is_installed("apache_beam"):  # As under `make gpu-check`.
            stack.enter_context(mock.patch("maskmill_pipeline.driver.require_runnable"))
        yield


def prepared(out, *inputs, listener=ignore, **settings):
    prepare(PrepareSpec(inputs=inputs, out=out, **settings), listener)
    return Dataset(str(out))
