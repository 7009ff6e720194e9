"""Preparing a dataset with the real stages, one after another in this process, which saves starting Beam."""

import contextlib
from unittest import mock

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.errors import is_installed
from maskmill.events import ignore
from maskmill_pipeline import prepare


@contextlib.contextmanager
def this_process(workload, *call):
    yield lambda listener: workload.run_here(listener, *call)


@contextlib.contextmanager
def running_on(runner):
    with mock.patch("maskmill_pipeline.driver.runner_process", runner), contextlib.ExitStack() as stack:
        if runner is this_process and not is_installed("apache_beam"):  # As under `make gpu-check`.
            stack.enter_context(mock.patch("maskmill_pipeline.driver.require_runnable"))
        yield


def prepared(out, *inputs, listener=ignore, **settings):
    prepare(PrepareSpec(inputs=inputs, out=out, **settings), listener)
    return Dataset(str(out))
