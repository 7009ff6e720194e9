import contextlib
import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from maskmill.events import Progress
from maskmill.system.display import _Stage, say
from maskmill_cli.commands import COMMANDS
from maskmill_cli.reference import reference
from tests.samples import numbered_documents, whole_split, write_corpus

QUICK = ["--steps", 2, "--batch-size", 2]
NO_NETWORK = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))
"""


def next_command(result):
    assert result.status == 0, result.err
    return shlex.split(result.out.splitlines()[-1].removeprefix("Next: maskmill "))


@pytest.mark.parametrize("command", [[], ["prepare"], ["train"]])
def test_help_loads_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "maskmill_cli", *command, "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "usage: maskmill" in done.stdout
    assert "pydantic" in loaded
    assert not loaded & {"apache_beam", "numba", "torch", "numpy", "pyarrow", "tokenizers"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, capfd, name):
    with pytest.raises(SystemExit, match="0"):
        cli(name, "--help")
    assert "--json" in capfd.readouterr().out


def test_the_settings_page_is_current():
    assert (Path(__file__).parents[2] / "docs/settings.md").read_text() == reference(), "Run `make docs`."


def test_a_missing_extra_is_named(dataset, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from maskmill_cli.main import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", code, "train", str(dataset.folder), "--out", tmp_path], capture_output=True, text=True
    )
    assert (done.returncode, 'pip install ".[trainer]"' in done.stderr) == (2, True)


def test_each_summary_names_a_next_command_that_works(cli, corpus, tmp_path):
    prepare = next_command(cli("vocab", corpus, "--size", 300, "--out", tmp_path / "it's $HOME"))
    prepared = cli(*prepare, "--dupe-factor", 1)
    for label in ("Documents", "Tokens of text", "Examples", "Size", "Unknown tokens", "Pairs labelled 1"):
        assert label in prepared.out
    evaluate = next_command(cli(*next_command(prepared), *QUICK))
    assert set(cli(*evaluate, "--json").json) >= {
        "masked_lm_loss",
        "masked_lm_accuracy",
        "num_masked",
        "next_sentence_loss",
        "next_sentence_accuracy",
    }


def test_a_small_corpus_is_said_to_have_no_held_out_split_and_still_runs(cli, tmp_path):
    corpus = write_corpus(tmp_path / "a.txt", numbered_documents(3))
    result = cli("run", corpus, "--out", tmp_path / "run", "--dupe-factor", 1, "--steps", 2, "--batch-size", 64)
    assert "too small for a held-out split" in result.err
    assert cli(*next_command(result)).status == 0
    assert "has no eval split" in cli("eval", tmp_path / "run/dataset", "--checkpoint", tmp_path / "run").err


def test_run_from_a_checkpoint_uses_its_tokenizer_and_checks_lengths_first(cli, corpus, dataset, tmp_path):
    cli("train", dataset.folder, "--out", tmp_path / "first", *QUICK)
    command = ["run", corpus, "--init-checkpoint", tmp_path / "first", "--out", tmp_path / "second", *QUICK, "--json"]
    assert "512 positions" in cli(*command, "--max-seq-length", 1024).err
    assert not (tmp_path / "second").exists()
    assert cli(*command).json["dataset"]["tokenizer"]["sha256"] == dataset.manifest.tokenizer.sha256


def test_the_same_run_command_keeps_its_dataset_and_resumes(cli, corpus, tmp_path):
    command = ["run", corpus, "--out", tmp_path, "--dupe-factor", 1, *QUICK, "--json"]
    assert cli(*command, "--max-time", 0.001).json["training"]["ended_by"] == "max_time"
    again = cli(*command)
    assert all(said in again.err for said in ("already holds this dataset", "Resuming from the checkpoint of step 1"))
    assert again.json["training"]["steps"] == 2


def test_the_demo_runs_offline(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(NO_NETWORK)
    command = [sys.executable, "-m", "maskmill_cli", "demo", "--steps", "30", "--json"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["training"]["after"]["masked_lm_loss"] < result["training"]["before"]["masked_lm_loss"] - 1
    assert [item["text"].count("[MASK]") for item in result["filled_masks"]] == [1] * 5


def test_inspect_shows_settings_counts_and_marked_masks(cli, dataset):
    examples = whole_split(dataset)
    result = cli("inspect", dataset.folder, "--examples", 2, "--json").json
    assert (result["splits"]["train"]["examples"], result["spec"]["max_seq_length"]) == (len(examples), 48)
    assert result["splits"]["train"]["label_1_share"] == examples.next_sentence_labels.mean()
    text = cli("inspect", dataset.folder.path / "manifest.json", "--examples", 2).out
    assert text.split("Example 0")[1].count("⟦") == examples.mask_offsets[2]
    assert f"→{dataset.tokenizer.tokens[examples.masked_lm_ids[0]]}⟧" in text


def test_verify_fails_with_the_shards_name(cli, dataset, tmp_path):
    copy = shutil.copytree(dataset.folder.path, tmp_path / "data")
    assert cli("verify", copy, "--json").json["ok"]
    (copy / "eval/part-00000-of-00001.parquet").unlink()
    result = cli("verify", copy)
    assert (result.status, "eval/part-00000-of-00001.parquet is missing" in result.out) == (1, True)


@pytest.mark.parametrize(
    "content",
    [
        b"examples: 1\nsplit: eval\n",
        "Examples: 1\r\n\r\nsplit: EVAL".encode("utf-16"),
        b'\xef\xbb\xbf{\n\t"examples": 1, "split": "eval"}',
    ],
)
def test_a_config_file_gives_settings_and_flags_win(cli, dataset, tmp_path, content):
    (tmp_path / "c").write_bytes(content)
    command = ["inspect", dataset.folder, "--json"]
    assert cli(*command, "--config", tmp_path / "c").json == cli(*command, "--examples", 1, "--split", "eval").json
    assert len(cli(*command, "--config", tmp_path / "c", "--examples", 4).json["examples"]) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("exampels: 1", "Did you mean examples?"),
        ("a: 1\nb: [", "c.yaml, line 2"),
        ("- 1", "key: value"),
        ("examples: x", "--examples x"),
    ],
)
def test_a_bad_config_file_is_explained(cli, dataset, tmp_path, content, message):
    (tmp_path / "c.yaml").write_text(content)
    result = cli("inspect", dataset.folder, "--config", tmp_path / "c.yaml")
    assert (result.status, message in result.err) == (2, True)


def test_a_terminal_gets_a_bar_with_rate_and_time_left(dataset, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "maskmill_cli", "train", str(dataset.folder), "--out", tmp_path, "--steps", "40"]
    shown = b""
    with subprocess.Popen(
        command, stderr=theirs, stdout=subprocess.DEVNULL, env={**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    ):
        os.close(theirs)
        with contextlib.suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    assert all(part in shown.decode() for part in ("━", "/40 steps", "/s", " left"))


def test_a_users_text_cannot_control_the_terminal(capsys):
    say("a\x1b[2Jb [red]")
    assert capsys.readouterr().out == "a\\x1b[2Jb [red]\n"


@pytest.mark.parametrize(("done", "pace"), [(4, "  25.0 s each  "), (250, "  2.5/s  "), (0, "  0.0/s")])
def test_a_slow_stage_shows_the_seconds_of_a_step(done, pace, monkeypatch):
    stage = _Stage(Progress("Training", 0, 1000, "steps"))
    stage.event = Progress("Training", done, 1000, "steps")
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: stage.started + 100)
        assert pace in stage.status
