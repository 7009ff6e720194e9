import json
import os
import subprocess
import sys

SOURCES = {
    "sizes.py": "STEP = 1\n",
    "inner.py": """
from maskmill.numeric.kernels import inlined
from sizes import STEP

@inlined
def advance(value):
    return value + STEP
""",
    "outer.py": """
import inner
from maskmill.numeric.kernels import kernel

@kernel
def dependent(value):
    return _defined_later(value)

@kernel
def _defined_later(value):
    return inner.advance(value)

@kernel
def independent(value):
    return value
""",
}
PROGRAM = """
from outer import dependent, independent
print([[kernel(10), len(kernel.stats.cache_misses)] for kernel in (dependent, independent)])
"""


def test_an_edit_recompiles_the_kernels_that_depend_on_it_and_no_others(tmp_path):
    def results_and_compilations():
        return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path))

    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source)
    assert results_and_compilations() == [[11, 1], [10, 1]]
    (tmp_path / "inner.py").write_text(SOURCES["inner.py"].replace("value + STEP", "value + 2 * STEP"))
    assert results_and_compilations() == [[12, 1], [10, 0]]
    (tmp_path / "sizes.py").write_text("STEP = 100\n")
    assert results_and_compilations() == [[210, 1], [10, 0]]


PLANTED = """
import json
import sys

import numpy as np
from maskmill.numeric.kernels import bytes_between, copy, kernel, load_uint64

@kernel
def index(data, at):
    return data[at]

@kernel
def word(data, at):
    return load_uint64(data, at - 7)

@kernel
def vector(data, at):
    return bytes_between(data, at - 63, 0, 0)

@kernel
def copy_from(data, at):
    copy(data, 0, data, at - 1, 2)

@kernel
def copy_to(data, at):
    copy(data, at - 1, data, 0, 2)

def raises(function, at):
    try:
        function(np.zeros(1000, np.uint8)[400:500], at)  # What lies around it is ours too.
    except IndexError:
        return True
    return False

functions = {name: globals()[name] for name in sys.argv[1:]}
print(json.dumps({name: [raises(function, at) for at in (99, 100, -101)] for name, function in functions.items()}))
"""


def test_bounds_checks_see_one_element_too_far_and_share_no_cached_code_with_a_run_without_them(tmp_path):
    def raised(checks, *names):
        environment = os.environ | {"NUMBA_BOUNDSCHECK": checks}
        return json.loads(
            subprocess.check_output([sys.executable, "planted.py", *names], cwd=tmp_path, env=environment)
        )

    (tmp_path / "planted.py").write_text(PLANTED)
    names = ["index", "word", "vector", "copy_from", "copy_to"]
    assert raised("0", "index") == {"index": [False, False, False]}
    assert raised("1", *names) == {name: [False, True, True] for name in names}
    assert raised("0", "word") == {"word": [False, False, False]}


def test_only_the_first_use_says_that_it_is_compiling_and_it_says_so_once(tmp_path):
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source)
    program = """
from maskmill.numeric.first_use import telling_of_compiling
from outer import dependent, independent
with telling_of_compiling(lambda notice: print(notice.message)):
    dependent(1), independent(1)
"""
    said = [subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) for _ in range(2)]
    assert [text.count("Compiling") for text in said] == [1, 0]
