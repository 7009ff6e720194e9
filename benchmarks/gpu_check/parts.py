"""The table of parts, and the process in which one runs. A part returns whether it has passed."""

import faulthandler
import sys
from functools import partial
from pathlib import Path

from benchmarks.gpu_check import correctness, data, speed
from benchmarks.gpu_check.setting import ON_A_GPU, REHEARSAL, Part

FUNCTIONS = {
    "doctor": correctness.run_doctor,
    "data": data.write_datasets,
    "tests": partial(correctness.run_tests, "not compil"),
    "compiled-tests": partial(correctness.run_tests, "compil"),  # They take long, and little of the GPU.
    "bert-gradients": partial(correctness.compare_gradients, "bert"),
    "modernbert-gradients": partial(correctness.compare_gradients, "modernbert"),
    "resume": correctness.kill_and_resume,
    "bert": speed.time_ours,
    "transformers": speed.time_transformers,
    "modernbert": speed.time_ours,
    "mini": speed.time_ours,
}

if __name__ == "__main__":
    faulthandler.enable()
    work, out, name, *rehearse = sys.argv[1:]
    sys.exit(not FUNCTIONS[name](Part(name, REHEARSAL if rehearse else ON_A_GPU, Path(work), Path(out))))
