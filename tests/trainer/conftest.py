import json
import shutil

import pytest

from tests.runs import SHAPE, trained


@pytest.fixture(scope="session")
def run(dataset, tmp_path_factory):
    """A finished run and its result. Tests must not change it."""
    out = tmp_path_factory.mktemp("run")
    return out, trained(dataset, out, steps=60, batch_size=16, eval_every=40, peak_tflops=0.1)


@pytest.fixture
def model(run, tmp_path):
    return shutil.copytree(run[0] / "model", tmp_path / "copy")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The config of a model that is quicker than tiny."""
    path = tmp_path_factory.mktemp("small") / "config.json"
    path.write_text(json.dumps(SHAPE))
    return path
