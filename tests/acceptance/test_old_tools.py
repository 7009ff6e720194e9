"""What BERT's, ALBERT's, NVIDIA's and DNABERT's own programs wrote."""

import gzip
import json
import shlex
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from benchmarks.corpora import write_corpus
from benchmarks.memory import run_maskmill
from maskmill.data.dataset import Dataset
from maskmill.data.shards.padding import with_padding
from tests.cli.test_compat import DNABERT, MLPERF, results
from tests.peers import parse_with_tensorflow
from tests.runs import SHAPE, metrics_of
from tests.samples import whole_split

pytestmark = pytest.mark.acceptance


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(SHAPE))
    yield
    monkeypatch.undo()
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    ("name", "tokenizer", "held"),
    [
        ("google-bert/small-128.tfrecord", "google-bert/vocab.txt", ("bert", 128, 20, 1435)),
        ("google-bert/small-512-wwm.tfrecord.gz", "google-bert/vocab.txt", ("mlperf", 512, 76, 547)),
        ("albert/small-128.tfrecord", "albert/spiece.model", ("albert", 128, 20, 1170)),
        ("nvidia/small-128.hdf5", "google-bert/vocab.txt", ("bert", 128, 20, 708)),
    ],
)
def test_their_records_are_adopted_and_train_whatever_lengths_the_flags_say(cli, data, name, tokenizer, held):
    cli("adopt", data / name, "--tokenizer", data / tokenizer, "--out", "data")
    dataset = Dataset("data")
    split = dataset.split("train")
    assert (dataset.manifest.spec["recipe"], split.max_seq_length, split.max_predictions, split.rows) == held
    assert cli("verify", "data").status == 0
    if name.endswith("tfrecord"):
        expected = parse_with_tensorflow([data / name], 128, 20, albert="albert" in name)
        np.testing.assert_equal(with_padding(whole_split(dataset), split), expected)
    flags = (
        "--bert_config_file=config.json --output_dir=out --do_train --num_train_steps=3 --max_predictions_per_seq=25"
    )
    outcome = cli("compat", "run_pretraining", f"--input_file={data / name}", *flags.split())
    assert (outcome.status, f"--max_predictions_per_seq={held[2]}, not" in outcome.err) == (0, True), outcome.err


def test_googles_checkpoint_scores_as_it_did_there_and_its_tf2_conversion_is_the_same_encoder(cli, data, tmp_path):
    old, expected = data / "tf1-checkpoint", json.loads((data / "tf1-checkpoint/expected.json").read_text())
    cli("adopt", old / "eval.tfrecord", "--out", "data")
    scores = cli("eval", "data", "--checkpoint", old, "--json").json
    print({name: scores[name] - value for name, value in expected.items()})
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)

    shutil.copytree(old, "bare", ignore=shutil.ignore_patterns("vocab.txt", "checkpoint"))
    shutil.copy(old / "eval.tfrecord", "part-00010-of-00500")
    flags = "--bert_config_file=bare/bert_config.json --output_dir=out --input_file=part-00010-of-00500"
    cli(
        "compat",
        "run_pretraining",
        *f"{flags} --init_checkpoint=bare/model.ckpt-900.data-00000-of-00001 {MLPERF}".split(),
    )
    assert {name: results(tmp_path / "out/eval_results.txt")[name] for name in expected} == pytest.approx(
        expected, abs=1e-4
    )

    for name in ("tf1", "tf2"):
        assert cli("export", data / f"{name}-checkpoint", "--out", name, "--json").json["unused"] == []
    first, second = (safetensors.torch.load_file(f"{name}/model.safetensors") for name in ("tf1", "tf2"))
    assert len(second) == 39
    torch.testing.assert_close(second, {name: first[name] for name in second}, atol=0, rtol=0)
    assert "TF1" in cli("eval", "data", "--checkpoint", data / "tf2-checkpoint").err
    assert cli("train", "data", "--init-checkpoint", data / "tf2-checkpoint", "--steps", 2, "--out", "run").status == 0


def test_the_command_that_ran_out_of_memory_and_training_on_its_gigabytes_take_little(cli, data, tmp_path):
    import tensorflow as tf

    for number in range(2):
        write_corpus(data / "text/english.txt.xz", 0, tmp_path / f"data_{number}.txt")
    line = (
        f"compat create_pretraining_data --input_file 'data_*.txt' --output_file out.tfrecord "
        f"--vocab_file {data}/google-bert/vocab.txt "
        "--do_lower_case=True --do_whole_word_mask=True --max_seq_length 512 --max_predictions_per_seq 70 "
        "--masked_lm_prob 0.15 --dupe_factor 10"
    )
    peaks = {"create": run_maskmill(shlex.split(line))[1]}
    with open("out.tfrecord", "rb") as source, gzip.open("out.gz", "wb", compresslevel=1) as target:  # noqa: PTH123
        shutil.copyfileobj(source, target)
    for name in ("out.tfrecord", "out.gz"):
        peaks[f"adopt {name}"] = run_maskmill(["adopt", name, "--out", f"{name}-data"])[1]
        flags = ["--model", "config.json", "--steps", 20, "--batch-size", 4, "--out", f"{name}-run"]
        peaks[f"train {name}"] = run_maskmill(["train", f"{name}-data", *flags])[1]
    size, rows = (tmp_path / "out.tfrecord").stat().st_size, Dataset("out.gz-data").split("train").rows
    print(size, rows, {name: round(peak / 2**30, 2) for name, peak in peaks.items()})
    assert (
        int(tf.data.TFRecordDataset("out.tfrecord").batch(4096).reduce(0, lambda count, batch: count + tf.size(batch)))
        == rows
    )
    assert peaks.pop("create") < 2.5 * 2**30
    assert max(peaks.values()) < size / 2
    assert metrics_of("out.gz-run")[-1]["masked_lm_loss"] == metrics_of("out.tfrecord-run")[-1]["masked_lm_loss"]


def test_dnaberts_command_trains_on_its_own_sample_and_continues(cli, data, tmp_path):
    lines = (data / "dna/dnabert-finetune-6mers.txt").read_text().splitlines(keepends=True)
    (tmp_path / "train.txt").write_text("".join(lines[:80])), (tmp_path / "eval.txt").write_text("".join(lines[80:]))
    command = ["compat", "dnabert", *DNABERT.split(), "--eval_data_file", "eval.txt", "--max_steps"]
    assert cli(*command, 4).status == 0
    first = results(tmp_path / "out/eval_results.txt")["perplexity"]
    assert "Resuming from the checkpoint of step 4" in cli(*command, 10, "--should_continue").err
    assert results(tmp_path / "out/eval_results.txt")["perplexity"] < first
