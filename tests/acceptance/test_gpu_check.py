"""The rehearsal of `make gpu-check`, in a Python that has only what that may count on. It needs a package index."""

import gzip
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata

import pytest

from benchmarks.gpu_check import kit
from benchmarks.gpu_check.__main__ import PARTS

pytestmark = pytest.mark.acceptance
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def bare_python(folder):
    """A venv with links to the five packages, and to what they need that the kit does not bring."""
    venv.create(folder, symlinks=True)
    site = folder / sysconfig.get_path("purelib", "venv", {"base": "."})
    for name in kit.with_requirements(kit.NEEDED_THERE, PYTHON) - kit.carried(PYTHON):
        package = metadata.distribution(name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    return folder / "bin/python"


def test_the_rehearsal_passes_in_a_bare_python_with_the_kit(tmp_path):
    python, out = bare_python(tmp_path / "bare"), tmp_path / "out"
    project = shutil.copytree(kit.PROJECT, tmp_path / "project", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    environment = {"PATH": os.defpath, "HOME": str(tmp_path), "OUT": str(out)}
    for module in ("apache_beam", "pydantic", "pytest", "maskmill"):
        assert subprocess.run([python, "-c", f"import {module}"], env=environment, capture_output=True).returncode

    def make(flags):
        command = ["make", "gpu-check", f"PYTHON={python}", f"CHECK_FLAGS={flags}"]
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)

    assert f"make gpu-kit KIT_PYTHON={PYTHON}" in make("--rehearse").stderr
    wheels = kit.build(PYTHON, platform.machine(), project / ".gpu-kit")
    assert sum(wheel.stat().st_size for wheel in wheels.iterdir()) < 60 << 20
    result = make("--rehearse --seconds 3000")
    text, report = (out / "report.md").read_text(), json.loads((out / "report.json").read_text())
    assert result.returncode == 0, text
    assert {name: part["status"] for name, part in report["parts"].items()} == dict.fromkeys(PARTS, "passed")
    assert report["parts"]["resume"]["figures"]["drift"] == 0
    assert "Nothing here has run on a GPU" in text
    assert [target["verdict"] for target in report["targets"] if "a second" in target["title"]] == ["missed"]
    assert "aten::" in report["parts"]["bert"]["output"]
    assert json.loads(gzip.decompress((out / "trace-bert.json.gz").read_bytes()))["traceEvents"]
    assert len(list(out.iterdir())) == 6
