"""`probe` on real tasks, against a published score and against plain `transformers` and scikit-learn."""

import gzip
import re
from statistics import fmean

import pandas as pd
import pytest

from maskmill import ProbeSpec, history
from maskmill_cli import probe
from tests import plain_probes
from tests.runs import trained
from tests.tasks import write_task

pytestmark = pytest.mark.acceptance
TINY = "google/bert_uncased_L-2_H-128_A-2"


def banking77(tasks, scratch):
    """A third of the training rows, and half of the test's."""
    for name, step in (("train", 3), ("test", 2)):
        pd.read_csv(tasks / f"banking77/{name}.csv.gz")[::step].to_csv(scratch / f"{name}.csv", index=False)
    return scratch / "train.csv", scratch / "test.csv"


def ncbi_disease(tasks, scratch):
    """A third of the training sentences."""
    text = gzip.decompress((tasks / "ncbi_disease/train.conll.gz").read_bytes()).decode()
    (scratch / "train.conll").write_text("\n\n".join(re.split(r"\n\s*\n", text.strip())[::3]))
    return scratch / "train.conll", tasks / "ncbi_disease/test.conll.gz"


def stsb(tasks, scratch):
    for name, file in (("train", "en-train.csv.gz"), ("test", "en-test.csv")):
        pd.read_csv(tasks / "stsb" / file).drop(columns="source").to_csv(scratch / f"{name}.csv", index=False)
    return scratch / "train.csv", scratch / "test.csv"


@pytest.mark.timeout(3 * 3600)  # One core without bf16 takes over an hour.
def test_bert_base_has_its_published_score_on_blimp(data):
    task = data / "tasks/blimp/blimp.jsonl.gz"
    spec = ProbeSpec(checkpoints="google-bert/bert-base-cased", task=task, untrained=False, precision="auto")
    result = probe(spec, progress=False)
    print(result)
    assert result.tested == 6700
    assert result.results[0].score == pytest.approx(0.842, abs=0.015)


@pytest.mark.parametrize("files", [banking77, ncbi_disease, stsb])
def test_frozen_scores_are_those_of_plain_code(data, tmp_path, files):
    train, test = files(data / "tasks", tmp_path)
    result = probe(ProbeSpec(checkpoints=TINY, task=train, test=test), progress=False)
    (ours,), theirs = result.results, plain_probes.frozen(TINY, train, test)
    print(result, f"\nPlain code: {100 * theirs:.1f}")
    assert ours.low <= theirs <= ours.high
    assert ours.high - ours.low < 0.12


@pytest.mark.parametrize(("files", "rate"), [(banking77, 1e-3), (ncbi_disease, 5e-4), (stsb, 3e-4)])
def test_fine_tuned_scores_are_those_of_trainer(data, tmp_path, files, rate):
    train, test = files(data / "tasks", tmp_path)
    settings = {"finetune": True, "epochs": 3, "learning_rate": rate, "untrained": False}
    result = probe(ProbeSpec(checkpoints=TINY, task=train, test=test, **settings), progress=False)
    arguments = {"num_train_epochs": 3, "learning_rate": rate, "per_device_train_batch_size": 32}
    theirs = [plain_probes.fine_tuned(TINY, train, test, tmp_path, seed=seed, **arguments) for seed in range(3)]
    (ours,) = result.results
    print(result, f"\nBy seed: {ours.by_seed}\nTrainer: {theirs}")
    assert ours.low <= fmean(theirs) <= ours.high
    assert result.baselines[0].difference.high < 0


def test_two_processes_track_the_probe_that_their_model_gets_alone(dataset, tmp_path):
    task, run = write_task(tmp_path, "regression")[0], tmp_path / "run"
    result = trained(dataset, run, probe=task, processes=2, steps=2)
    (alone,) = probe(ProbeSpec(checkpoints=run, task=task, untrained=False), progress=False).results
    assert [line["step"] for line in history(run).to_pylist() if line["split"] == "probe"] == [0, 1, 2]
    assert result.probe.after.score == pytest.approx(alone.score, abs=1e-3)
