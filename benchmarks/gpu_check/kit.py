"""The folder of wheels that the check carries to a machine which has only PyTorch, NumPy, Numba, pyarrow and
`transformers`. The wheels are of the versions that are installed here, built for that machine's Python.

    python -m benchmarks.gpu_check.kit [--python 3.12 3.13] [--machine x86_64] [--without scipy]
"""

import argparse
import platform
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

PROJECT = Path(__file__).parents[2]
KIT = PROJECT / ".gpu-kit"
NEEDED_THERE = ("torch", "numpy", "numba", "pyarrow", "transformers")
_WITH_TRANSFORMERS = ("huggingface-hub", "safetensors", "tokenizers")  # It needs its own versions of these.
# What `train` imports of the trainer extra. Of TensorBoard it uses only the file format, and not the server.
_FOR_TRAINING = ("absl-py", "scipy", "tensorboard")
_FOR_TESTS = ("hypothesis", "pytest", "pytest-timeout")
_GLIBCS = ("manylinux_2_28", "manylinux_2_27", "manylinux_2_17", "manylinux2014")


def with_requirements(requirements: Iterable[str], python: str, besides: Iterable[str] = ()) -> set[str]:
    """Return the names of these installed packages, and of all that they need under that version of Python."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    names, waiting = set(besides), list(requirements)
    while waiting:
        requirement = Requirement(waiting.pop())
        applies = not requirement.marker or requirement.marker.evaluate({"python_version": python, "extra": ""})
        if applies and (name := canonicalize_name(requirement.name)) not in names:
            names.add(name)
            waiting += metadata.requires(name) or []
    return names - set(besides)


def carried(python: str) -> set[str]:
    """Return the names of the packages in the kit."""
    ours = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = with_requirements([*ours, *_FOR_TESTS], python, besides=[*NEEDED_THERE, *_WITH_TRANSFORMERS])
    return names | set(_FOR_TRAINING)


def build(python: str, machine: str, kit: Path, without: Iterable[str] = ()) -> Path:
    """Download the wheels for one version of Python on Linux, and return their folder."""
    names = carried(python) - set(without)
    folder = kit / f"{python}-{machine}"
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    command += [f"--python-version={python}", *(f"--platform={glibc}_{machine}" for glibc in _GLIBCS)]
    subprocess.run(
        [*command, f"--dest={folder}", *(f"{name}=={metadata.version(name)}" for name in names)], check=True
    )
    return folder


def unpack(kit: Path, target: Path) -> bool:
    """Unpack the wheels for this Python, which takes no pip. Return whether the kit has any."""
    wheels = list(kit.glob(f"{sys.version_info.major}.{sys.version_info.minor}-{platform.machine()}/*.whl"))
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(target)
    return bool(wheels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", nargs="+", default=["3.12"], help="the other machine's versions")
    parser.add_argument("--machine", default="x86_64", help="what `uname -m` prints there")
    parser.add_argument("--without", nargs="*", default=[], help="packages that it has already")
    parser.add_argument("--kit", type=Path, default=KIT)
    options = parser.parse_args()
    for python in options.python:
        wheels = list((folder := build(python, options.machine, options.kit, options.without)).iterdir())
        print(f"{folder}: {len(wheels)} wheels, {sum(wheel.stat().st_size for wheel in wheels) / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
