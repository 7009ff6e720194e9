"""The `maskmill` command, and `run`, which needs both the pipeline and the trainer."""

from maskmill.interop.python_calls import for_python
from maskmill_cli.end_to_end.run import RunResult
from maskmill_cli.end_to_end.run import run as _run

__all__ = ["RunResult", "run"]
run = for_python(_run, __name__)
