"""The table of runners. Each loads much of Beam, so only the one that is asked for is imported."""

import pkgutil

from maskmill_pipeline.execution.runners.base import Runner

# By the names of `maskmill.specs.runners.RUNNERS`.
RUNNER_CLASSES = {
    "DirectRunner": "direct:Direct",
    "DaskRunner": "dask:Dask",
    "DataflowRunner": "dataflow:OnDataflow",
    **dict.fromkeys(("FlinkRunner", "SparkRunner", "PortableRunner"), "portable:Portable"),
}


def runner_class(name: str) -> type[Runner]:
    found: type[Runner] = pkgutil.resolve_name(f"{__name__}.{RUNNER_CLASSES[name]}")
    return found
