import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.acceptance
PROJECT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(folder, *requirements):
    """Without the lock, so that the declared ranges are what is tested."""
    run(sys.executable, "-m", "venv", folder / "a venv")
    for requirement in requirements:
        run(folder / "a venv/bin/python", "-m", "pip", "install", "--quiet", "--no-compile", requirement)
    return folder / "a venv/bin/maskmill"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, PROJECT)
    return next(folder.glob("*-py3-none-any.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(tmp_path, wheel, source):
    url = PROJECT.as_uri().replace("file://", "git+file://localhost")  # Older pips want a host.
    requirement = f"{wheel}[all]" if source == "wheel" else f"maskmill[all] @ {url}"
    maskmill = install(tmp_path, "torch==2.13.0", requirement)
    steps = ["--steps", 100] if source == "git" else []
    training = json.loads(run(maskmill, "demo", "--json", *steps, cwd=tmp_path))["training"]
    assert training["after"]["masked_lm_loss"] < training["before"]["masked_lm_loss"] - 1


def test_without_extras_a_dataset_can_be_checked_and_the_rest_says_what_to_install(tmp_path, wheel, dataset):
    packages = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    assert packages == {"maskmill", "maskmill_pipeline", "maskmill_trainer", "maskmill_api", "maskmill_cli"}
    maskmill = install(tmp_path, wheel)
    assert "is whole" in run(maskmill, "verify", dataset.folder)
    done = subprocess.run([maskmill, "prepare", "a", "--tokenizer", "b", "--out", "c"], capture_output=True, text=True)
    assert (done.returncode, ".[pipeline]" in done.stderr) == (2, True)
