"""The model that a command reads from a run is the newest, and whole."""

import json
import shutil
from pathlib import Path

import pytest

from maskmill.data.dataset import Dataset
from maskmill.model_files.checkpoint import model_files_of
from tests.refusals import refused
from tests.runs import SHAPE, edit_json, flip_a_byte, scored, stop_at, trained

WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def stable(tmp_path_factory):
    (config := tmp_path_factory.mktemp("shape") / "config.json").write_text(json.dumps(SHAPE))
    return {"model": config, "schedule": "wsd", "decay_steps": 0, "warmup_steps": 0, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def original(tmp_path_factory, dynamic, stable):
    trained(dynamic, out := tmp_path_factory.mktemp("finished"), **stable, save_every=2)
    return out


@pytest.fixture
def finished(original, tmp_path):
    """With checkpoints of the steps 2 and 3."""
    return shutil.copytree(original, tmp_path / "run")


def exported(cli, source, out):
    outcome = cli("export", source, "--out", out, "--overwrite")
    assert outcome.status == 0, outcome.err
    return (out / WEIGHTS).read_bytes(), " ".join(outcome.err.split())


def as_a_worker_gets_it(run, folder):
    for path in filter(Path.is_file, model_files_of(run)):
        (folder / path.relative_to(run)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path.relative_to(run))
    return folder


@pytest.mark.parametrize("ending", ["max_time", "signal"])
def test_a_longer_run_that_stops_early_has_no_model_until_it_ends(cli, finished, dynamic, stable, tmp_path, ending):
    if ending == "max_time":
        trained(dynamic, finished, **stable, steps=6, max_time=1e-6)
    else:
        stop_at(4, dynamic, finished, **stable, steps=6)
    assert not {"config.json", WEIGHTS, "README.md"} & {path.name for path in (finished / "model").iterdir()}
    weights, said = exported(cli, finished, tmp_path / "out")
    assert weights == (finished / "checkpoints/step-00000004" / WEIGHTS).read_bytes()
    assert "has no final model, so its newest checkpoint is used" in said
    assert trained(dynamic, finished, **stable, steps=6).after.masked_lm_loss == pytest.approx(
        scored(dynamic, finished).masked_lm_loss
    )


@pytest.mark.parametrize(("steps", "has_card"), [(6, True), (6, False), (4, True)])
def test_an_old_model_that_an_earlier_release_left_is_passed_over(
    cli, original, finished, dynamic, stable, tmp_path, steps, has_card
):
    """With 4 steps, that release was killed between its last checkpoint and its export."""
    trained(dynamic, finished, **stable, steps=steps, max_time=1e-6)
    shutil.copytree(original / "model", finished / "model", dirs_exist_ok=True)
    if not has_card:
        (finished / "model/README.md").write_text("My own words.")
    newest = (finished / "checkpoints/step-00000004" / WEIGHTS).read_bytes()
    for name in (finished, as_a_worker_gets_it(finished, tmp_path / "staged")):
        assert exported(cli, name, tmp_path / "out")[0] == newest
    weights, said = exported(cli, finished / "model", tmp_path / "out")
    assert weights == (original / "model" / WEIGHTS).read_bytes() != newest
    assert "is older than the checkpoint of step 4" in said


def test_the_model_is_not_passed_over_once_its_own_checkpoint_is_deleted(cli, finished, tmp_path):
    shutil.rmtree(finished / "checkpoints/step-00000003")
    assert exported(cli, finished, tmp_path / "out")[0] == (finished / "model" / WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("damaged", "name"),
    [
        ("checkpoints/step-00000002", "checkpoints/step-00000002"),
        ("checkpoints/step-00000002", f"checkpoints/step-00000002/{WEIGHTS}"),
        ("model", ""),
        ("model", "model"),
        ("model", "model/config.json"),
    ],
)
def test_a_flipped_byte_is_refused_by_every_command(cli, finished, dynamic, tmp_path, damaged, name):
    flip_a_byte(finished / damaged / WEIGHTS, -4)  # The lowest byte of a weight, which stays finite.
    for command in (
        ["eval", dynamic.folder, "--checkpoint", finished / name],
        ["export", finished / name, "--out", tmp_path / "out"],
        ["train", dynamic.folder, "--init-checkpoint", finished / name, "--out", tmp_path / "out"],
    ):
        outcome = cli(*command)
        assert (outcome.status, f"{WEIGHTS} does not match its checksum" in outcome.err) == (2, True)
    assert not (tmp_path / "out").exists()


def test_a_worker_finds_a_damaged_model_and_training_again_mends_it(finished, dynamic, stable, tmp_path):
    expected = scored(dynamic, finished)
    flip_a_byte(finished / "model" / WEIGHTS, -4)
    with refused(r"Name .*step-00000003, which has the same model"):
        scored(dynamic, as_a_worker_gets_it(finished, tmp_path / "staged"))
    assert scored(dynamic, finished / "checkpoints/step-00000003") == expected
    trained(dynamic, finished, **stable)
    assert scored(dynamic, finished) == expected


def test_only_the_files_that_are_read_are_checked(finished, dynamic):
    checkpoint = finished / "checkpoints/step-00000003"
    expected = scored(dynamic, checkpoint)
    flip_a_byte(checkpoint / "optimizer.safetensors", -4)
    edit_json(checkpoint / "config.json", layer_norm_eps=1)
    with refused(r"config\.json does not match its checksum"):
        scored(dynamic, checkpoint)
    assert scored(dynamic, checkpoint, model=finished / "model/config.json") == expected


def test_an_unreadable_state_and_a_model_of_another_step_draw_warnings(cli, finished, tmp_path):
    earlier = finished / "checkpoints/step-00000002"
    exported(cli, earlier, finished / "model")
    assert "holds the weights of step 2, not of step 3" in exported(cli, finished, tmp_path / "out")[1]
    (earlier / "state.json").write_text("{")
    assert "is not checked for damage" in exported(cli, earlier, tmp_path / "out")[1]


def test_a_model_that_is_written_from_an_earlier_releases_last_checkpoint_is_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/1", tmp_path / "stored"))
    settings = {"model": "config.json", "steps": 5, "batch_size": 8, "dropout": 0, "learning_rate": 0.02}
    result = trained(Dataset("parquet"), "run", **settings, allow_changes=True)
    assert Path(result.model, WEIGHTS).read_bytes() != Path(result.checkpoint, WEIGHTS).read_bytes()
    assert scored(Dataset("parquet"), "run") == scored(Dataset("parquet"), result.checkpoint)


def test_passes_over_the_text_stand_beside_epochs(cli, dataset, stable, tmp_path):
    command = ["train", dataset.folder, "--out", tmp_path, "--model", stable["model"], "--epochs", 0.1]
    command += ["--batch-size", dataset.split("train").rows // 100]
    outcome, result = cli(*command), cli(*command, "--json").json
    assert result["epochs"] == pytest.approx(0.1, abs=0.011)
    assert result["text_passes"] == pytest.approx(3 * result["epochs"])  # Its dupe factor.
    line = f"{result['epochs']:.2f} epochs ({result['text_passes']:.2f} passes over the text)"
    assert (line in outcome.err, line in outcome.out) == (True, True)
