"""What earlier releases stored and offered must keep working. No expected value here may change."""

import contextlib
import importlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

import maskmill_api
from maskmill import PrepareSpec, TrainSpec
from maskmill.data.dataset import Dataset
from maskmill.data.inspection.verify import verify
from maskmill.data.manifest import FORMAT_VERSION
from maskmill.runs.run_folder import RUN_FORMAT_VERSION
from maskmill.runs.state import CHECKPOINT_FORMAT_VERSION
from maskmill_pipeline import prepare
from maskmill_trainer import train
from tests.runs import trained
from tests.samples import plain, whole_split
from tests.services import Claimer, Service


@pytest.fixture
def version_1(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/1", tmp_path / "stored"))


@pytest.mark.parametrize("stored", ["1/parquet", "1/tfrecord", "2/packed-tight", "2/short", "2/dna"])
def test_a_stored_dataset_is_whole_and_its_settings_still_give_its_examples(stored, tmp_path):
    stored = Dataset(str(path := Path(__file__).parent / "stored" / stored))
    assert verify(stored) == []
    inputs, tokenizer = path.with_name(stored.manifest.sources[0].name), path / "tokenizer"
    again = prepare(PrepareSpec(inputs=inputs, tokenizer=tokenizer, out=tmp_path, **stored.manifest.spec))
    assert again.fingerprint == stored.manifest.fingerprint
    for split in ("train", "eval"):
        assert plain(whole_split(Dataset(str(tmp_path)), split)) == plain(whole_split(stored, split))


@pytest.mark.usefixtures("version_1")
def test_a_stored_run_ends_as_it_would_have():
    settings = {"model": "config.json", "steps": 12, "batch_size": 8, "dropout": 0, "learning_rate": 0.02}
    events = []
    result = trained(Dataset("parquet"), "run", events.append, **settings)
    assert next(event.done for event in events if getattr(event, "unit", "") == "steps") == 5
    assert result.after.masked_lm_loss == pytest.approx(3.702434, abs=1e-4)


@pytest.fixture
def version_2(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored/2", tmp_path / "stored"))


@pytest.mark.usefixtures("version_2")
def test_stored_datasets_that_cannot_be_made_again_are_whole():
    """One has another program's records. The other was packed without filling rows from long documents."""
    assert [verify(Dataset(name)) for name in ("adopted", "packed")] == [[], []]
    assert Dataset("adopted").manifest.tokenizer is None


@pytest.mark.usefixtures("version_2")
def test_a_stored_mixed_run_ends_as_it_would_have():
    settings = {"model": "config.json", "steps": 12, "batch_size": 8, "learning_rate": 0.02, "precision": "fp32"}
    settings |= {"dataset": ["packed", "short"], "weights": [3, 1], "schedule": "wsd", "optimizer": "stableadamw"}
    events = []
    result = train(TrainSpec.parse({**settings, "out": "run", "device": "cpu"}), events.append)
    assert next(event.done for event in events if getattr(event, "unit", "") == "steps") == 5
    assert result.after.masked_lm_loss == pytest.approx(3.632927, abs=1e-4)


@pytest.mark.usefixtures("version_2")
def test_a_stored_run_with_a_budget_ends_as_it_would_have():
    shutil.copytree(Path(__file__).parent / "stored/3/budgeted", "budgeted")
    settings = {"model": "config.json", "budget": "10m", "batch_size": 8, "vocab_sample": 16, "start_length": 8}
    settings |= {"dataset": "short", "out": "budgeted", "device": "cpu", "precision": "fp32", "eval_every": 100}
    events = []
    result = train(TrainSpec.parse(settings), events.append)
    assert next(event.done for event in events if getattr(event, "unit", "") == "steps") == 14
    assert (result.steps, result.after.masked_lm_loss) == (18, pytest.approx(4.103794, abs=1e-4))


@pytest.mark.parametrize(
    "package", ["maskmill", "maskmill_pipeline", "maskmill_trainer", "maskmill_api", "maskmill_cli"]
)
def test_the_manual_lists_exactly_the_public_names(package):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    row = next(line for line in page.splitlines() if line.startswith(f"| `{package}` |"))
    assert sorted(row.split("`")[3::2]) == sorted(importlib.import_module(package).__all__)


def test_each_of_todays_formats_has_stored_files():
    """If not, `tests/stored_files.py` writes them."""
    stored = Path(__file__).parent / "stored"
    for name, version in {
        "manifest.json": FORMAT_VERSION,
        "state.json": CHECKPOINT_FORMAT_VERSION,
        "run.json": RUN_FORMAT_VERSION,
    }.items():
        assert version in {json.loads(path.read_text())["format_version"] for path in stored.rglob(name)}, name
    revisions = list(Path(maskmill_api.__file__).parent.glob("store/migrations/versions/*.py"))
    assert len(revisions) == len(list(stored.glob("*/jobs.sql")))


def test_a_stored_job_database_of_format_2_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "jobs.db")) as connection:
        connection.executescript((Path(__file__).parent / "stored/2/jobs.sql").read_text())
    with contextlib.ExitStack() as stack:
        service = Service(stack, data_dir=tmp_path, database_url=f"sqlite:///{path}")
        waiting, queued, remote = service.client.jobs()
        assert (remote.runner_job.id, remote.result) == ("2026-01-01_00_00_00-1", {"examples": 7})
        assert list(iter(Claimer(service.http).run, None)) == [queued.id, waiting.id]


def test_a_stored_job_database_of_format_3_opens_whole(tmp_path):
    with contextlib.closing(sqlite3.connect(path := tmp_path / "jobs.db")) as connection:
        connection.executescript((Path(__file__).parent / "stored/3/jobs.sql").read_text())
    with contextlib.ExitStack() as stack:
        service = Service(stack, data_dir=tmp_path, database_url=f"sqlite:///{path}")
        waiting, queued, remote = service.client.jobs()
        assert (remote.seconds_worked > 0, service.client.me().queued.used) == (True, 2)
        assert list(iter(Claimer(service.http).run, None)) == [queued.id, waiting.id]
