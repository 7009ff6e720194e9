"""The process that runs the graph on this machine: `python -m maskmill_pipeline.local_runner WORK_FOLDER`.

Beam's `DirectRunner` would try to download Prism, so we name `FnApiRunner`. Its embedded workers are threads that
open no socket, and they run in parallel because the kernels, Arrow and the codecs release the GIL.
"""

import os
import signal
import sys
import threading
from typing import Any

from maskmill.storage import Folder
from maskmill_pipeline import reporting
from maskmill_pipeline.job import JOB, Job


def new_pipeline(workers: int) -> Any:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    options = PipelineOptions(
        [], direct_num_workers=workers, direct_running_mode="in_memory", pipeline_type_check=False
    )
    return beam.Pipeline(FnApiRunner(), options)


def _follow_supervisor(go: threading.Event) -> None:
    """A byte on standard input starts the job. The pipe closes when the supervisor dies, however it dies."""
    while os.read(sys.stdin.fileno(), 1):
        go.set()
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too, which stops us and cleans up.
    go = threading.Event()
    threading.Thread(target=_follow_supervisor, args=[go], daemon=True).start()
    reporting.connect(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library's print must not land among the messages.
    with reporting.watch():
        from maskmill_pipeline.graph import build_graph

        job = Job.model_validate_json(Folder.at(sys.argv[1]).read(JOB))
        pipeline = new_pipeline(job.workers)
        build_graph(pipeline, job)
        go.wait()
        pipeline.run().wait_until_finish()
    reporting.finish("prepared")


if __name__ == "__main__":
    main()
