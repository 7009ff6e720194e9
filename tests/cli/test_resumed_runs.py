"""`run` keeps the vocabulary and the dataset that it has begun to train on, also those of an earlier release."""

import json
import random
import shutil
from pathlib import Path

import pytest

from maskmill.data.dataset import Dataset
from tests.samples import files_of, numbered_documents, random_dna, write_corpus

SETTINGS = ["--model", "config.json", "--steps", 12, "--batch-size", 8, "--learning-rate", 0.02, "--precision", "fp32"]
DATA = ["--recipe", "roberta", "--max-seq-length", 32, "--eval-fraction", 0.2]
RUN = [*SETTINGS, *DATA, "--algorithm", "bpe", "--vocab-size", 280, "--device", "cpu", "--json"]
GLUED = "last word is glued to the next line's first. Prepare it again"


@pytest.fixture(autouse=True)
def cut_off(tmp_path, monkeypatch):
    """Two runs that c7fe48b was stopped in at step 5. It glued one's lines, and misread the other's table."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/2/cut-off", tmp_path / "stored"))


def final_loss(outcome):
    assert "Resuming from the checkpoint of step 5" in outcome.err
    assert "Sampling" not in outcome.err
    return outcome.json["training"]["after"]["masked_lm_loss"]


@pytest.mark.parametrize(
    ("corpus", "out", "loss", "warning"),
    [("book.txt", "glued", 4.781820, GLUED), ("clauses.csv", "misread", 4.333903, "are now read otherwise")],
)
def test_a_run_of_the_release_ends_as_it_would_have(cli, corpus, out, loss, warning):
    before = files_of(Path(out, "dataset"))
    outcome = cli("run", corpus, "--out", out, *RUN)
    assert (final_loss(outcome), files_of(Path(out, "dataset"))) == (pytest.approx(loss, abs=1e-4), before)
    assert outcome.err.count(warning) == 1


@pytest.mark.parametrize("lost", ["a shard", "the manifest"])
def test_its_dataset_is_finished_as_it_was_begun(cli, lost):
    manifest = json.loads(Path("glued/dataset/manifest.json").read_text())
    Path("glued/dataset/train/part-00000-of-00001.parquet").unlink()
    if lost == "the manifest":
        splits = {name: {**split, "buckets": 1, "shards": []} for name, split in manifest["splits"].items()}
        Path("glued/dataset/.maskmill-work").mkdir()
        Path("glued/dataset/.maskmill-work/plan.json").write_text(json.dumps({**manifest, "splits": splits}))
        Path("glued/dataset/manifest.json").unlink()
    assert final_loss(cli("run", "book.txt", "--out", "glued", *RUN)) == pytest.approx(4.781820, abs=1e-4)


def test_glued_data_is_warned_of_until_it_is_prepared_again(cli):
    shutil.copytree("glued/dataset/tokenizer", "tokenizer")
    prepare = ["prepare", "book.txt", "--tokenizer", "tokenizer", "--out", "glued/dataset", *DATA]
    verified = cli("verify", "glued/dataset")
    assert (verified.status, GLUED in verified.err) == (0, True)
    assert GLUED in cli("train", "glued/dataset", "--out", "other", *SETTINGS, "--steps", 1).err
    assert "Warning" not in cli("verify", "misread/dataset").err  # Its documents have one line each.
    assert "by an earlier maskmill that read it otherwise" in cli(*prepare).err
    assert cli(*prepare, "--overwrite").status == 0
    assert "Warning" not in cli("verify", "glued/dataset").err
    dataset = Dataset("glued/dataset")
    assert " .\nd" in dataset.tokenizer.backend.decode(next(dataset.blocks("train")).input_ids.tolist())


def test_other_settings_or_text_are_refused_and_a_corpus_that_is_gone_is_not_needed(cli):
    assert (
        "made with --max-seq-length 32" in cli("run", "book.txt", "--out", "glued", *RUN, "--max-seq-length", 24).err
    )
    assert "made from other text" in cli("run", "clauses.csv", "--out", "glued", *RUN).err

    command = ["run", "book.txt", "--out", "new", *RUN]
    assert cli(*command, "--max-time", 0.001).json["training"]["ended_by"] == "max_time"
    assert "vocabulary was made with --vocab-size 280" in cli(*command, "--vocab-size", 300).err
    write_corpus(Path("book.txt"), numbered_documents(12, seed=1))
    assert "made from other text" in cli(*command).err
    Path("book.txt").unlink()
    outcome = cli(*command)
    assert (outcome.json["training"]["steps"], "Sampling" in outcome.err) == (12, False)
    assert "keeps its stored dataset, new/dataset. book.txt does not exist." in outcome.err


@pytest.mark.parametrize("header", [">chromosome\n", ""])
def test_a_genome_gets_dna6(cli, header):
    Path("genome").write_text(f"{header}{random_dna(random.Random(0), 600)}\n")
    command = ["run", "genome", "--out", "dna", *SETTINGS, "--max-seq-length", 32, "--json"]
    assert cli(*command, "--max-time", 0.001).json["dataset"]["tokenizer"]["kmer_size"] == 6
    assert cli(*command).json["training"]["steps"] == 12
