"""The graph on this machine.

Beam's `DirectRunner` would try to download Prism, so we name `FnApiRunner`. Its own worker processes would listen
on every interface, be dealt their work in advance, and hang the job if one died. So it hands each step to ours.
"""

import importlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from maskmill_pipeline.execution.runners.base import Runner
from maskmill_pipeline.execution.runners.workers import Item, Workers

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


def new_pipeline() -> Any:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    return beam.Pipeline(FnApiRunner(), PipelineOptions([], direct_num_workers=1, pipeline_type_check=False))


_workers: Workers  # Beam pickles what a step is given, which processes cannot be.


def _run_step(step: str, items: Iterable[Item]) -> Iterator[Item]:
    return _workers.run(step, items)


class Direct(Runner):
    @staticmethod
    def load() -> None:
        import_beam_alone()
        sys.modules["IPython"] = None  # type: ignore[assignment]  # Beam would load it to name each step.
        new_pipeline()

    def run(self) -> None:
        from maskmill_pipeline.execution.graph import build_local_graph

        global _workers
        _workers = Workers(self.workload, self.channel)
        build_local_graph(pipeline := new_pipeline(), self.workload, _run_step)
        pipeline.run().wait_until_finish()
