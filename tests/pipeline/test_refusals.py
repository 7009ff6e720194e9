import shutil

import pytest

from tests.runs import flip_a_byte
from tests.samples import VOCABULARY, files_of, numbered_documents, write_corpus

SAME = ["--max-seq-length", 48, "--dupe-factor", 3, "--whole-word", "--eval-fraction", 0.1]


@pytest.fixture
def no_pipeline(monkeypatch):
    monkeypatch.setattr("maskmill_pipeline.stages.steps.scan_unit", lambda *_: pytest.fail("The pipeline started."))


@pytest.fixture
def existing(dataset, tmp_path):
    return shutil.copytree(dataset.folder.path, tmp_path / "data")


@pytest.mark.usefixtures("no_pipeline")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope.txt"], "nope.txt does not exist"),
        (["good.txt", "nope*.txt"], "nope*.txt matches no file"),
        (["empty.txt", "blank.txt"], "the corpus is empty"),
        (["folder"], "folder holds no files"),
        (["ftp://127.0.0.1/a.txt"], "or an s3://, gs:// or hf:// URL"),
        (["good.txt", "--eval-input", "blank.txt"], "blank.txt: the corpus is empty"),
        (["good.txt", "--tokenizer", "nomask.txt"], "nomask.txt has no [MASK] token"),
        (["good.txt", "--tokenizer", "nope/vocab.txt"], "nope/vocab.txt does not exist"),
        (["good.txt", "--tokenizer", "folder"], "folder holds no tokenizer.json or vocab.txt"),
        (["good.txt", "--max-seq-length", "3"], "--max-seq-length 3"),
        (["good.txt", "--max-predictions", "999"], "--max-predictions 999 is more than"),
        (["good.txt", "--out", "good.txt"], "good.txt is a file"),
        (["good.txt", "--out", "."], "already holds files"),
    ],
)
def test_refused_before_the_pipeline_starts(cli, vocab, corpus, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(corpus, "good.txt")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "blank.txt").write_text("\ufeff \r\n\r\n")
    (tmp_path / "folder").mkdir()
    (tmp_path / "nomask.txt").write_text("\n".join(token for token in VOCABULARY if token != "[MASK]"))
    before = files_of(tmp_path)
    result = cli("prepare", "--tokenizer", vocab, "--out", "out", *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert files_of(tmp_path) == before
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(b"cat\ndog\n\ncat\ndog\n", "is one document", marks=pytest.mark.beam),
        (b"cat\n\nd\xffg\n", "line 3 (byte 6)"),
    ],
)
def test_a_corpus_that_scan_refuses_does_not_cost_the_old_dataset(cli, vocab, existing, tmp_path, text, message):
    (tmp_path / "a.txt").write_bytes(text)
    before = files_of(existing)
    result = cli("prepare", tmp_path / "a.txt", "--tokenizer", vocab, "--out", existing, "--overwrite")
    assert result.status == 2
    assert message in result.err
    assert files_of(existing) == before


def test_text_without_tokens_is_refused_and_the_folder_can_be_used_again(cli, vocab, corpus, tmp_path):
    (tmp_path / "a.txt").write_text("\u200b\n\u200b\n\n\u200b\u200b\n\u200b\n")
    assert "gives no tokens" in cli("prepare", tmp_path / "a.txt", "--tokenizer", vocab, "--out", tmp_path / "d").err
    assert "is not finished" in cli("inspect", tmp_path / "d").err
    assert cli("prepare", corpus, "--tokenizer", vocab, "--out", tmp_path / "d").status == 0


def test_only_the_same_dataset_is_accepted_in_the_output_folder(cli, vocab, corpus, existing, tmp_path):
    before, command = files_of(existing), ["prepare", "--tokenizer", vocab, "--out", existing, *SAME]
    same = cli(*command, corpus)
    assert (same.status, "already holds this dataset" in same.err) == (0, True)
    assert "made with --seed 12345" in cli(*command, corpus, "--seed", 1).err
    assert "other text" in cli(*command, write_corpus(tmp_path / "b.txt", numbered_documents(300, seed=1))).err
    assert files_of(existing) == before


def test_overwriting_replaces_our_files_and_keeps_the_users(cli, vocab, corpus, existing):
    (existing / "train/notes.txt").write_text("mine")
    options = ["--format", "tfrecord", "--dupe-factor", 1, "--eval-fraction", 0, "--overwrite"]
    assert cli("prepare", corpus, "--tokenizer", vocab, "--out", existing, *options).status == 0
    shards = sorted(name for name in files_of(existing) if name.startswith(("train", "eval")))
    assert shards == ["train/notes.txt", "train/part-00000-of-00001.tfrecord"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: next(data.glob("train/*")).unlink(),
        lambda data: flip_a_byte(next(data.glob("eval/*")), 50),
        lambda data: (data / "tokenizer/tokenizer.json").unlink(),
    ],
    ids=["missing shard", "flipped bit", "missing tokenizer"],
)
def test_preparing_again_repairs_a_dataset(cli, vocab, corpus, existing, spoil):
    before = files_of(existing)
    spoil(existing)
    result = cli("prepare", corpus, "--tokenizer", vocab, "--out", existing, *SAME)
    assert (result.status, "Building the dataset again" in result.err) == (0, True)
    assert files_of(existing) == before
