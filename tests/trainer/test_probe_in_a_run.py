"""`train --probe`."""

import pytest

from maskmill import ProbeSpec, history
from maskmill_cli import probe
from tests.runs import trained
from tests.tasks import write_task


def probe_lines(run):
    return [(line["step"], line["score"]) for line in history(run).to_pylist() if line["split"] == "probe"]


def test_a_probe_is_tracked_through_a_stop_and_changes_no_weight(dataset, tmp_path):
    task, settings = write_task(tmp_path, "regression")[0], {"steps": 4, "eval_every": 2}
    trained(dataset, tmp_path / "plain", **settings)
    for _ in range(4):  # Each start takes one step.
        result = trained(dataset, run := tmp_path / "run", probe=task, max_time=1e-3, **settings)
    assert (run / "model/model.safetensors").read_bytes() == (tmp_path / "plain/model/model.safetensors").read_bytes()
    (alone,) = probe(ProbeSpec(checkpoints=run, task=task, untrained=False), progress=False).results
    steps, scores = zip(*probe_lines(run), strict=True)
    assert (steps, scores[0]) == ((0, 2, 4), result.probe.before.score)
    assert (scores[-1], result.probe.after.low) == pytest.approx((alone.score, alone.low))
    card = (run / "model/README.md").read_text()
    assert f"{alone.shown()} at step 4" in str(result)
    assert f"{alone.shown()} at step 4" in card
    assert str(tmp_path) not in card


def test_a_tasks_fault_names_a_fix_that_train_takes(cli, dataset, tmp_path):
    rows = [f"red cat run d{number},{number % 2},{number % 3}" for number in range(12)]
    (task := tmp_path / "task.csv").write_text("\n".join(["text,a,b", *rows]))
    command = ["train", dataset.folder, "--out", tmp_path / "run", "--steps", 1, "--batch-size", 2, "--probe", task]
    assert "Name it with --probe-options label_field=…" in cli(*command).err
    assert "Did you mean label_field?" in cli(*command, "--probe-options", "label=a").err
    assert not (tmp_path / "run").exists()
    found = cli(*command, "--probe-options", "label_field=b", "folds=2", "--json").json["probe"]
    assert found["baseline"] == pytest.approx(1 / 3)
