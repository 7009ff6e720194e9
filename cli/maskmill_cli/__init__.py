"""The `maskmill` command, and the functions that need both the pipeline and the trainer."""

from maskmill.interop.python_calls import for_python
from maskmill.tasks.results import ProbeResult
from maskmill_cli.end_to_end.run import RunResult
from maskmill_cli.end_to_end.run import run as _run
from maskmill_cli.models import comparing, probing

__all__ = ["ProbeResult", "RunResult", "compare", "probe", "run"]
compare = for_python(comparing.compare, __name__)
probe = for_python(probing.probe, __name__)
run = for_python(_run, __name__)
