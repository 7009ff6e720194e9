"""The process that runs the graph: `python -m maskmill_pipeline.execution.runners SCRATCH_FOLDER`."""

import contextlib
import os
import signal
import sys
import threading

from maskmill.storage import folder_at
from maskmill.system.child_process import take_standard_output
from maskmill_pipeline.execution.runners import Runner
from maskmill_pipeline.execution.supervisor import CANCEL, START
from maskmill_pipeline.stages import reporting
from maskmill_pipeline.stages.preparation import JOB, Preparation


def _runner_for(job: Preparation) -> Runner:
    match job.spec.runner:
        case "DirectRunner":
            from maskmill_pipeline.execution.runners.direct import Direct

            return Direct(job)
        case "DaskRunner":
            from maskmill_pipeline.execution.runners.dask import Dask

            return Dask(job)
        case "DataflowRunner":
            from maskmill_pipeline.execution.runners.dataflow import OnDataflow

            return OnDataflow(job)
    from maskmill_pipeline.execution.runners.portable import Portable

    return Portable(job)


def _follow_supervisor(go: threading.Event, running: list[Runner]) -> None:
    """Its orders come on standard input, which closes when it dies, however it dies."""
    while (order := os.read(sys.stdin.fileno(), 1)) == START:
        go.set()
    with contextlib.suppress(Exception):
        for runner in running:
            if order == CANCEL or not runner.outlives_us:
                runner.cancel()
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too, which stops us and cleans up.
    go, running = threading.Event(), list[Runner]()
    threading.Thread(target=_follow_supervisor, args=[go, running], daemon=True).start()
    reporting.connect(take_standard_output())
    with reporting.watch():
        runner = _runner_for(Preparation.model_validate_json(folder_at(sys.argv[1]).read(JOB)))
        go.wait()
        running.append(runner)
        runner.run()
    reporting.finish("prepared")


if __name__ == "__main__":
    main()
