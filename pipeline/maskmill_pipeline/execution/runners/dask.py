"""The graph on a Dask cluster, with what Beam's `DaskRunner` needs to keep its workers' memory bounded."""

import ctypes
import functools
import threading
import time
from typing import Any

from apache_beam.runners.dask import transform_evaluator
from apache_beam.runners.dask.dask_runner import DaskRunner
from apache_beam.utils.windowed_value import WindowedValue
from dask.sizeof import sizeof

from maskmill.errors import UnreachableError
from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.execution.runners.remote import beam_options, remote_pipeline, watching

_ONE_ITEM_A_TASK = {"dask_partition_size": 1}
_beams_apply = transform_evaluator.apply_dofn_to_bundle

# Without this, Dask takes a block of tokens for a few bytes, and never spills it. Workers import this with `_apply`.
sizeof.register(WindowedValue, lambda element: sizeof(element.value))


@functools.cache
def _keep_returning_memory() -> None:
    """Make glibc give back what spilled blocks took. Dask would count that, pause the worker, and wait for ever."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        threading.Thread(target=_trim_each_second, args=[trim], daemon=True).start()


def _trim_each_second(trim: Any) -> None:
    while True:
        trim(0)
        time.sleep(1)


def _apply(items: Any, arguments: Any, keywords: Any, receivers: Any) -> Any:
    """Run a bundle and forget its outputs. Beam keeps them in the task, where Dask cannot spill or free them."""
    _keep_returning_memory()
    try:
        return _beams_apply(items, arguments, keywords, receivers)
    finally:
        receivers.values.clear()


class Dask(Runner):
    def run(self) -> None:
        transform_evaluator.apply_dofn_to_bundle = _apply
        options = beam_options(self.workload.runner, _ONE_ITEM_A_TASK)
        settings = options.get_all_options()
        if not (settings["address"] or settings["scheduler_file"]):
            options = beam_options(
                self.workload.runner, {**_ONE_ITEM_A_TASK, "dask_client_address": self._own_cluster()}
            )
        pipeline = remote_pipeline(self.workload, DaskRunner(), options)
        with watching(self.workload, self.channel):
            try:
                result = pipeline.run()
            except OSError as error:
                raise UnreachableError(f"Dask does not answer ({error}).", "Check dask_client_address.") from None
            result.wait_until_finish()

    def _own_cluster(self) -> str:
        from dask.distributed import LocalCluster

        self._cluster = LocalCluster(n_workers=self.workload.workers, threads_per_worker=1, dashboard_address=None)
        return str(self._cluster.scheduler_address)
