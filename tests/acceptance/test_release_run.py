"""A `run` that the release c7fe48b was killed in, while it was still building shards, is finished by today's code."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
import torch

from tests.runs import started, weights_of
from tests.samples import numbered_documents, write_corpus

pytestmark = pytest.mark.acceptance
FLAGS = [
    *["--algorithm", "bpe", "--vocab-size", 300, "--recipe", "roberta", "--max-seq-length", 32, "--shard-size", "2kB"],
    *["--dupe-factor", 20, "--steps", 8, "--save-every", 1, "--batch-size", 4, "--precision", "fp32", "--workers", 1],
]
# Building is held up until the kill, which no setting of the release does.
SLOW_SHARDS = """
import os, sys, time
if "maskmill_pipeline.runners" in sys.orig_argv and os.environ.get("SLOW_SHARDS"):
    from maskmill_pipeline import build
    write = build.write_shard
    build.write_shard = lambda *arguments: (time.sleep(1), write(*arguments))[1]
"""


def test_a_run_that_the_release_was_killed_in_ends_with_the_releases_weights(cli, tmp_path):
    (release := tmp_path / "release").mkdir()
    archive = subprocess.run(
        ["git", "archive", "c7fe48b"], cwd=Path(__file__).parents[2], capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", release], input=archive.stdout, check=True)
    (release / "core/sitecustomize.py").write_text(SLOW_SHARDS)
    paths = os.pathsep.join(str(release / part) for part in ("core", "pipeline", "trainer", "api", "cli"))
    command = ["run", write_corpus(tmp_path / "corpus.txt", numbered_documents(400)), *FLAGS, "--out"]

    def released(out, **variables):
        environment = {**os.environ, "PYTHONPATH": paths, **variables}
        return started("-P", "-m", "maskmill_cli", *command, out, env=environment, start_new_session=True)

    with released(tmp_path / "unbroken") as process:
        assert process.wait() == 0, process.stderr.read()
    with released(out := tmp_path / "killed", SLOW_SHARDS="1") as process:
        while not list(out.glob("checkpoints/*/state.json")):
            assert process.poll() is None, process.stderr.read()
        os.killpg(process.pid, signal.SIGKILL)
    assert not (out / "dataset/manifest.json").exists()

    (tmp_path / "corpus.txt").unlink()  # What the release has read must be enough.
    outcome = cli(*command, out)
    assert (outcome.status, "Resuming from the checkpoint" in outcome.err) == (0, True), outcome.err
    ours = weights_of(out)
    assert ours.pop("cls.predictions.decoder.bias").equal(ours["cls.predictions.bias"])  # The release stored it once.
    torch.testing.assert_close(ours, weights_of(tmp_path / "unbroken"), atol=0, rtol=0)
