"""The graph on this machine.

Beam's `DirectRunner` would try to download Prism, so we name `FnApiRunner`. Its embedded workers are threads that
open no socket, and they run in parallel because the kernels, Arrow and the codecs release the GIL.
"""

import importlib
import sys
from typing import Any

from maskmill.system.children import Channel
from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.execution.workload import Workload
from maskmill_pipeline.stages.reporting import Reporter

# Beam loads these for connectors wherever they are installed, which takes as long as loading Beam itself.
_UNUSED_BY_US = ("pandas", "pymongo", "google.auth", "google.api_core", "google.cloud", "boto3", "botocore", "dill")


def import_beam_alone() -> None:
    """Import Beam with the libraries of its connectors hidden from it."""
    hidden = [name for name in _UNUSED_BY_US if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("apache_beam")
    finally:
        for name in hidden:
            del sys.modules[name]


def new_pipeline(workers: int) -> Any:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    options = PipelineOptions(
        [], direct_num_workers=workers, direct_running_mode="in_memory", pipeline_type_check=False
    )
    return beam.Pipeline(FnApiRunner(), options)


class Direct(Runner):
    """Builds the graph when it is made, so that this overlaps with the command's checks."""

    def __init__(self, workload: Workload, channel: Channel) -> None:
        import_beam_alone()
        from maskmill_pipeline.execution.graph import build_graph

        super().__init__(workload, channel)
        self._pipeline = new_pipeline(workload.workers)
        build_graph(self._pipeline, workload, Reporter(channel.send, channel.fail))

    def run(self) -> None:
        self._pipeline.run().wait_until_finish()
