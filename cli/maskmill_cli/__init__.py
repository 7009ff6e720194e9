"""The `maskmill` command, and `run`, which needs both the pipeline and the trainer."""

from maskmill.interop.python_calls import for_python
from maskmill.tasks.results import ProbeResult
from maskmill_cli import probing
from maskmill_cli.end_to_end.run import RunResult
from maskmill_cli.end_to_end.run import run as _run

__all__ = ["ProbeResult", "RunResult", "probe", "run"]
probe = for_python(probing.probe, __name__)
run = for_python(_run, __name__)
