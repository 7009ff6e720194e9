"""Running the graph: on this machine's threads, on Dask, on Dataflow, or through a portable runner."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from maskmill_pipeline.stages.preparation import Preparation


class Runner:
    """It lives in a process of its own, which ends with the job."""

    outlives_us = False  # Whether the job goes on when that process has gone.

    def __init__(self, job: "Preparation") -> None:
        self.job = job

    def run(self) -> None:
        raise NotImplementedError

    def cancel(self) -> None:
        """Called from another thread, for work that the end of the process would not stop."""
