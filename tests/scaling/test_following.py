"""Training on a dataset that is still being prepared."""

import contextlib
import json
import os
import shutil
import signal
import sys
import textwrap
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskmill import TrainSpec
from maskmill.data import unfinished
from maskmill.data.dataset import Dataset
from maskmill.errors import StoppedError, UnreachableError
from maskmill.storage.heartbeat import Heartbeat
from maskmill.storage.local_folder import LocalFolder
from maskmill_trainer import train
from maskmill_trainer.data.sampler import Sampler
from tests.runs import QUICK, SHAPE, assert_same_weights, saved_steps, started
from tests.services import Claimer, Service, until

# Shards of one block each, and a window of four.
SETTINGS = {"max_seq_length": 32, "dupe_factor": 1, "masking": "dynamic", "shard_size": "8kB", "workers": 1}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]


@given(st.lists(st.integers(0, 40), min_size=2, max_size=12), st.integers(1, 9), st.integers(1, 5), st.data())
def test_later_shards_change_no_example_that_is_called_settled(rows, block_rows, lanes, data):
    rest = (block_rows, lanes, 0, data.draw(st.integers(1, 3), "tracks"))
    first = Sampler(rows[: data.draw(st.integers(1, len(rows)))], *rest)
    settled = [stop for stop in range(1, sum(rows) + 2) if first.is_settled_before(stop)]
    assert settled == list(range(1, len(settled) + 1))
    if settled:
        assert np.array_equal(first.take(0, settled[-1]), Sampler(rows, *rest).take(0, settled[-1]))


def test_many_tracks_start_once_each_has_a_shard():
    assert [Sampler([100] * count, 10, 4, 0, tracks=4).is_settled_before(400) for count in (3, 4)] == [False, True]


@pytest.fixture
def gate(tmp_path):
    """The environment of a preparation that builds six buckets, and then waits for the file `open`."""
    hook = f"""
        import os, sys, time
        if "maskmill_pipeline.execution.supervisor" in sys.orig_argv:
            import maskmill_pipeline.stages.steps as steps
            real = steps.build_shards
            def held(settings, coding, folders, plan, tokenizer, number, bucket):
                while number >= 6 and not os.path.exists({str(tmp_path / "open")!r}):
                    time.sleep(0.02)
                return real(settings, coding, folders, plan, tokenizer, number, bucket)
            steps.build_shards = held
    """
    (tmp_path / "hook").mkdir()
    (tmp_path / "hook/sitecustomize.py").write_text(textwrap.dedent(hook))
    (tmp_path / "config.json").write_text(json.dumps({**SHAPE, "num_hidden_layers": 1}))
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path / "hook"), *sys.path])}


def rows_of_first_window(folder):
    receipts = sorted(folder.glob(".maskmill-work/receipts/train/[!.]*"))[:4]
    return sum(json.loads(path.read_text())["shard"]["rows"] for path in receipts)


def test_a_follower_waits_saves_when_the_preparation_dies_and_ends_with_the_same_weights(
    gate, corpus, vocab, tmp_path
):
    data, notices = tmp_path / "data", []
    command = ["-m", "maskmill_cli", "prepare", corpus, "--tokenizer", vocab, "--out", data, *FLAGS]
    settings = {**QUICK, "dataset": data, "model": tmp_path / "config.json", "steps": 130}

    def follow(when_caught_up):
        def listener(event):
            notices.append(getattr(event, "message", ""))
            if getattr(event, "unit", "") == "steps" and event.done == rows_of_first_window(data) // 4:
                threading.Timer(0.3, when_caught_up).start()

        return train(TrainSpec(out=tmp_path / "followed", follow=True, **settings), listener)

    with started(*command, env={**os.environ, **gate}) as process:
        with pytest.raises(StoppedError, match=r"Stopped while waiting for .* The run is saved"):
            follow(lambda: os.kill(os.getpid(), signal.SIGTERM))
        (caught_up,) = saved_steps(tmp_path / "followed")
        assert caught_up == rows_of_first_window(data) // 4
        with pytest.raises(UnreachableError, match=rf"has ended: its process was killed.* from step {caught_up}\."):
            follow(process.kill)
    assert "first shards" in "".join(notices)
    assert "still being prepared" in "".join(notices)

    with started(*command, env={**os.environ, **gate}) as process:
        assert follow((tmp_path / "open").touch).steps == 130
        assert process.wait() == 0
    train(TrainSpec(out=tmp_path / "later", **settings))
    assert_same_weights(tmp_path / "followed", tmp_path / "later")


def test_an_earlier_attempts_end_counts_only_if_no_new_one_starts(dataset, tmp_path, monkeypatch):
    Heartbeat(LocalFolder(tmp_path / ".maskmill-work"), "heartbeat.json").beat(ended="it was interrupted")
    with monkeypatch.context() as patch:
        patch.setattr(unfinished, "_SECONDS_TO_START", 0.1)
        with pytest.raises(UnreachableError, match="has ended: it was interrupted"):
            Dataset(str(tmp_path), follow=True)

    def prepare_again():
        shutil.copytree(dataset.folder.path, tmp_path, dirs_exist_ok=True)
        shutil.rmtree(tmp_path / ".maskmill-work")

    (tmp_path / ".maskmill-work/plan.json").write_text("The earlier attempt's, which is not to be read.")
    assert Dataset(str(tmp_path), True, prepare_again).manifest == dataset.manifest


def test_a_follower_refuses_another_plan(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(unfinished, "_SECONDS_BETWEEN_PLANS", 0)
    Heartbeat(work := LocalFolder(tmp_path / ".maskmill-work"), "heartbeat.json").beat()
    plan = dataset.manifest.model_dump(mode="json", include=set(unfinished.Outline.model_fields))
    layout = dataset.split("train").model_dump(mode="json", exclude={"shards", "text"})
    plan["splits"] = {"train": {**layout, "buckets": 1, "shards": ["train/a"]}}
    work.put("plan.json", json.dumps(plan).encode())
    with pytest.raises(UnreachableError, match="now made from other text or settings"):
        Dataset(str(tmp_path), True, lambda: work.put("plan.json", json.dumps({**plan, "fingerprint": "0"}).encode()))


def test_run_trains_before_its_dataset_is_whole(gate, corpus, vocab, tmp_path, monkeypatch):
    from maskmill.specs.whole_run import RunSpec
    from maskmill_cli.end_to_end.run import run

    monkeypatch.setenv("PYTHONPATH", gate["PYTHONPATH"])
    was_whole = []

    def listener(event):
        if getattr(event, "unit", "") == "steps" and event.done == 1:
            was_whole.append((tmp_path / "run/dataset/manifest.json").exists())
            (tmp_path / "open").touch()

    spec = RunSpec(
        inputs=[corpus], tokenizer=vocab, out=tmp_path / "run", model=tmp_path / "config.json", **SETTINGS, **QUICK
    )
    assert len(run(spec, listener).dataset.splits["train"].shards) > 6
    assert was_whole == [False]


def test_only_a_run_in_steps_is_released_early_and_only_while_its_maker_runs(tmp_path, vocab):
    with contextlib.ExitStack() as stack:
        service = Service(stack, data_dir=tmp_path)
        client, preparer, trainer = service.client, Claimer(service.http), Claimer(service.http, can=["train"])
        maker = client.submit("prepare", {"inputs": ["corpus.txt"], "tokenizer": client.upload(vocab).ref}).id
        in_epochs, in_steps, second = (
            client.submit("train", {"dataset": f"job:{maker}", **length}).id for length in ({"epochs": 1}, {}, {})
        )
        assert (preparer.claim(), trainer.claim()) == (maker, None)
        service.http.post(f"{preparer.path}/shards").raise_for_status()
        assert trainer.claim() == in_steps
        assert service.http.get(f"{trainer.path}/inputs").json()["spec"]["follow"]

        def cause_of_end():
            return service.http.get(f"{trainer.path}/inputs/job:{maker}/.maskmill-work/heartbeat.json").json()["ended"]

        assert cause_of_end() is None
        preparer.end("returned")
        assert (cause_of_end(), Claimer(service.http, can=["train"]).claim()) == ("it is queued again", None)
        assert (preparer.run("failed", error="The disk is full."), cause_of_end()) == (maker, "The disk is full")
        assert [client.job(job).state for job in (in_epochs, second, in_steps)] == ["failed", "failed", "running"]
        trainer.end("interrupted", error="The run is saved.")
        assert "failed: The disk is full. Retry that job first." in client.job(in_steps).error


@pytest.mark.acceptance
def test_a_train_job_follows_a_prepare_job_through_the_loss_of_its_worker(gate, cluster, corpus, vocab, tmp_path):
    cluster.serve("--no-worker", "--lease-seconds=4")
    client = cluster.client
    shutil.copy(tmp_path / "config.json", cluster.data)
    inputs = {"inputs": [client.upload(corpus).ref], "tokenizer": client.upload(vocab).ref}
    maker = client.submit("prepare", {**inputs, **SETTINGS, "format": "tfrecord"}).id
    spec = {**QUICK, "dataset": f"job:{maker}", "model": "config.json", "steps": 130}
    followed = client.submit("train", spec).id
    preparer = cluster.worker("preparer", "--can", "prepare", environment=gate)
    cluster.worker("trainer", "--can", "train", "--shared-disk")
    until(lambda: client.metrics(followed) and any(line.step >= 10 for line in client.metrics(followed)))
    assert client.job(maker).state == "running"
    preparer.kill()
    until(lambda: "The run is saved" in cluster.job_log(followed) and client.job(followed).state == "queued")
    cluster.worker("other", "--can", "prepare")
    cluster.succeeded(followed), cluster.succeeded(maker)
    assert "Resuming from" in cluster.job_log(followed)
    assert not [file for file in client.files(maker) if file.path.startswith(".")]
    later = cluster.succeeded(client.submit("train", spec).id).id
    first, second = (
        (client.download(job, tmp_path / job) / "model.safetensors").read_bytes() for job in (followed, later)
    )
    assert first == second
