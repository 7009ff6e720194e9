"""Running the pipeline in a child process, so that any end of it has a cause and its log stays off the terminal."""

import contextlib
import functools
import os
import subprocess
import threading
from collections.abc import Callable, Iterator

from maskmill.errors import HandOver, MaskmillError
from maskmill.events import Listener
from maskmill.phrases import Phrase
from maskmill.storage.local_folder import LocalFolder
from maskmill.system.children import Child, ChildFailedError, Parent
from maskmill.system.scratch import scratch_folder
from maskmill_pipeline.execution.runners import runner_class
from maskmill_pipeline.execution.workload import Workload
from maskmill_pipeline.stages.folders import LOG
from maskmill_pipeline.stages.reporting import adding_up

_SECONDS_TO_CANCEL = 120
# glibc would keep a freed bucket's arrays for each thread, and memory would grow with the corpus.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}


@contextlib.contextmanager
def runner_process(workload: Workload) -> Iterator[Callable[[Listener], None]]:
    """Start the process, which loads Beam while the caller checks a sample. Yield the function that lets it run."""
    folders, kind = workload.folders, workload.runner.runner_kind
    log_path = (folders.scratch if isinstance(folders.scratch, LocalFolder) else folders.own_cache).path / LOG
    log_path.parent.mkdir(parents=True, exist_ok=True)

    def run(listener: Listener) -> None:
        try:
            child.order("start")
            child.result(adding_up(listener))
        except ChildFailedError as error:
            fix = Phrase("Run the command again with fewer {workers}. ") if error.was_killed else ""
            raise MaskmillError(error.cause, fix + f"See {log_path}.") from None
        except KeyboardInterrupt as interrupt:
            if kind.is_distributed and not (kind.on_google and isinstance(interrupt, HandOver)):
                child.order("cancel")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.process.wait(_SECONDS_TO_CANCEL)
            raise

    with log_path.open("wb") as log, scratch_folder() as temporary:  # Beam and Dask get no chance to clean up.
        threads = {"RAYON_NUM_THREADS": str(workload.workers), "OPENBLAS_NUM_THREADS": "1"}
        environment = {**threads, **_ALLOCATOR, **os.environ, "TMPDIR": str(temporary)}
        function = functools.partial(_run_graph, workload)
        with Child("The pipeline's worker process", function, environment, log=log) as child:
            yield run


def _run_graph(workload: Workload, parent: Parent) -> None:
    """Be the child. The parent's first order starts the graph, and a second one cancels it."""
    runner = runner_class(workload.runner.runner)(workload, parent.channel)
    parent.orders.get()

    def cancel_when_told() -> None:
        parent.orders.get()
        with contextlib.suppress(Exception):
            runner.cancel()
        os._exit(1)

    threading.Thread(target=cancel_when_told, daemon=True).start()
    if not workload.runner.runner_kind.on_google:  # Dataflow's job goes on, and a later command attaches to it.
        parent.when_gone = runner.cancel
    runner.run()
