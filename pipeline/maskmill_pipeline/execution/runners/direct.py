"""The graph on this machine.

Beam's `DirectRunner` would try to download Prism, so we name `FnApiRunner`. Its embedded workers are threads that
open no socket, and they run in parallel because the kernels, Arrow and the codecs release the GIL.
"""

import importlib
import sys
from typing import Any

from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.stages.reporting import Reporter

# Beam loads these for connectors wherever they are installed, which takes as long as loading Beam itself.
_UNUSED_BY_US = ("pandas", "pymongo", "google.auth", "google.api_core", "google.cloud", "boto3", "botocore", "dill")
_UNUSED_CONNECTOR = "apache_beam.io.gcp.bigquery"


def import_beam_alone() -> None:
    """Import Beam with the libraries of its connectors hidden from it."""
    hidden = [name for name in (*_UNUSED_BY_US, _UNUSED_CONNECTOR) if name not in sys.modules]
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
    @staticmethod
    def load() -> None:
        import_beam_alone()
        sys.modules["IPython"] = None  # type: ignore[assignment]  # Beam would load it to name each step.
        new_pipeline(1)

    def run(self) -> None:
        from maskmill_pipeline.execution.graph import build_graph

        pipeline = new_pipeline(self.workload.workers)
        build_graph(pipeline, self.workload, Reporter(self.channel.send, self.channel.fail))
        pipeline.run().wait_until_finish()
