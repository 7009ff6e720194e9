import json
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
