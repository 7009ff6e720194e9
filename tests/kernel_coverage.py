"""Fail unless every kernel has been compiled with bounds checks. `make test-bounds` runs this after its tests.

A kernel is compiled when a test first reaches it, so with a NUMBA_CACHE_DIR that began empty, no test reached a kernel
unless it has cached code or is part of one that has.
"""

import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from numba.core import config
from numba.core.dispatcher import Dispatcher

PROJECT = Path(__file__).parents[1]


def kernels() -> Iterator[tuple[str, Dispatcher]]:
    for path in sorted(PROJECT.glob("*/maskmill*/**/*.py")):
        if "maskmill.numeric.kernels" in path.read_text():
            module = ".".join(path.relative_to(PROJECT).with_suffix("").parts[1:]).removesuffix(".__init__")
            for name, value in vars(importlib.import_module(module)).items():
                if isinstance(value, Dispatcher) and value.__module__ == module:
                    yield f"{module}.{name}", value


def main() -> None:
    if not (config.BOUNDSCHECK and config.CACHE_DIR):
        sys.exit("Set NUMBA_BOUNDSCHECK=1, and NUMBA_CACHE_DIR to the folder that the tests used.")
    found = dict(kernels())
    reached = set()
    for kernel in found.values():
        if Path(kernel._cache._cache_file._index_path).exists():
            list(kernel._cache._ingredients(seen=reached))
    missed = [name for name, kernel in found.items() if kernel._cache not in reached]
    print(f"{len(found) - len(missed)} of {len(found)} kernels were compiled with bounds checks.")
    if missed or not found:
        sys.exit("\n".join(["Add a test to BOUNDS_TESTS in the Makefile that reaches each of these:", *missed]))


if __name__ == "__main__":
    main()
