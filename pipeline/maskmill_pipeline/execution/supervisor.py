"""Running the pipeline in a child process, so that any end of it has a cause and its log stays off the terminal."""

import contextlib
import functools
import gc
import importlib
import os
import pickle
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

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
Run = Callable[[Workload, Listener], None]


@contextlib.contextmanager
def runner_process(runner: str, steps_module: str) -> Iterator[Run]:
    """Start the process, which loads Beam and the steps while the caller does its checks.

    Yield the function that has it run a workload, once.
    """

    def run(workload: Workload, listener: Listener) -> None:
        folders, kind = workload.folders, workload.runner.runner_kind
        log_path = (folders.scratch if isinstance(folders.scratch, LocalFolder) else folders.own_cache).path / LOG
        log_path.parent.mkdir(parents=True, exist_ok=True)
        log_path.write_bytes(b"")
        try:
            child.order((pickle.dumps(workload), log_path.absolute()))
            child.result(adding_up(listener))
        except ChildFailedError as error:
            with contextlib.suppress(OSError):
                log_path.write_bytes(first_log.read_bytes() + log_path.read_bytes())
            fix = Phrase("Run the command again with fewer {workers}. ") if error.was_killed else ""
            raise MaskmillError(error.cause, fix + f"See {log_path}.") from None
        except BaseException as error:
            is_ctrl_c = isinstance(error, KeyboardInterrupt) and not isinstance(error, HandOver)
            if kind.is_distributed and (is_ctrl_c or not kind.on_google):
                child.order("cancel")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.process.wait(_SECONDS_TO_CANCEL)
            raise
        finally:
            child.kill()  # It must not go on writing while the caller cleans up.

    # Beam and Dask get no chance to clean up. And the output's folder is not ours to log in until the checks are done.
    with scratch_folder() as temporary, (first_log := temporary / LOG).open("wb") as log:
        environment = {"OPENBLAS_NUM_THREADS": "1", **_ALLOCATOR, **os.environ, "TMPDIR": str(temporary)}
        function = functools.partial(_run_graph, runner, steps_module)
        with Child("The pipeline's worker process", function, environment, log=log) as child:
            yield run


def _run_graph(runner_name: str, steps_module: str, parent: Parent) -> None:
    """Be the child. The parent's first order is the workload, and a second one cancels it."""
    gc.disable()  # Loading libraries makes many objects and no garbage.
    runner_class(runner_name).load()
    importlib.import_module(steps_module)
    gc.freeze()
    gc.enable()

    pickled, log_path = cast(tuple[bytes, Path], parent.orders.get())
    with log_path.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    workload: Workload = pickle.loads(pickled)  # Here, as the thread that takes orders must not load libraries.
    runner = runner_class(runner_name)(workload, parent.channel)

    def cancel_when_told() -> None:
        parent.orders.get()
        with contextlib.suppress(Exception):
            runner.cancel()
        os._exit(1)

    threading.Thread(target=cancel_when_told, daemon=True).start()
    if not workload.runner.runner_kind.on_google:  # Dataflow's job goes on, and a later command attaches to it.
        parent.when_gone = runner.cancel
    runner.run()
