"""Preparing a dataset with the real stages, one after another in this process, which saves starting Beam."""

import contextlib
from unittest import mock

from maskmill import PrepareSpec
from maskmill.data.dataset import Dataset
from maskmill.errors import is_installed
from maskmill.events import ignore
from maskmill_pipeline import prepare
from maskmill_pipeline.execution.workload import Workload
from maskmill_pipeline.stages.routing import Route


def this_process(*_):
    return contextlib.nullcontext(Workload.run_here)


def calling(call):
    """This process, with each step made through `call(step, *arguments)`."""
    return lambda *_: contextlib.nullcontext(lambda workload, listener: workload.run_here(listener, call))


@contextlib.contextmanager
def running_on(runner):
    with contextlib.ExitStack() as stack:
        for module in ("cleaner", "driver"):
            stack.enter_context(mock.patch(f"maskmill_pipeline.{module}.runner_process", runner))
        stack.enter_context(mock.patch("maskmill_pipeline.driver.SMALL_INPUT", 0))
        if runner is this_process and not is_installed("apache_beam"):  # As under `make gpu-check`.
            stack.enter_context(mock.patch("maskmill_pipeline.driver.require_runnable"))
        yield


def in_hops(hops):
    """Have the exchanges that this process plans take so many hops, however small they are."""

    def choose(senders, receivers, *_):
        return (
            Route(senders, receivers, min(receivers, 3), min(senders, 2)) if hops == 2 else Route(senders, receivers)
        )

    return mock.patch.object(Route, "choose", choose)


def prepared(out, *inputs, listener=ignore, **settings):
    prepare(PrepareSpec(inputs=inputs, out=out, **settings), listener)
    return Dataset(str(out))
