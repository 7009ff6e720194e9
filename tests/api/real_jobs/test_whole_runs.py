"""Real jobs of the kinds that go from files to a model, and that judge one."""

import json
import os
import shutil
import signal
from unittest import mock

import pytest

from maskmill_pipeline.stages import build
from maskmill_trainer.loop import Loop
from tests.runs import QUICK, SHAPE
from tests.samples import files_of, numbered_documents, write_corpus
from tests.tasks import write_task

RUN = {**QUICK, "inputs": ["corpus.txt"], "model": "config.json", "vocab_size": 120, "max_seq_length": 32}
RUN |= {"recipe": "roberta", "eval_fraction": 0.1, "steps": 8, "shard_size": "4kB", "workers": 1}


@pytest.fixture
def stocked(service):
    write_corpus(service.data / "corpus.txt", numbered_documents(60))
    (service.data / "config.json").write_text(json.dumps(SHAPE))
    return service


def ended(service, *jobs, state="succeeded"):
    service.work_until(lambda: all(service.client.job(job.id).finished_at for job in jobs))
    found = [service.client.job(job.id) for job in jobs]
    assert {job.state for job in found} == {state}, [job.error for job in found]
    return found


@pytest.mark.acceptance
def test_a_run_job_makes_a_model_and_a_dataset_that_the_other_kinds_take(stocked):
    client, task = stocked.client, write_task(stocked.data, "classification")[0].name
    run = client.submit("run", RUN)
    own = f"job:{run.id}"
    longer = client.submit("train", {**QUICK, "dataset": own, "init_checkpoint": own})
    models = [own, f"job:{longer.id}"]
    run, longer, scored, compared, probed, tuned = ended(
        stocked,
        run,
        longer,
        client.submit("eval", {"dataset": own, "checkpoint": own}),
        client.submit("compare", {"checkpoints": models, "text": ["corpus.txt"], "words": 50}),
        client.submit("probe", {"checkpoints": models, "task": task, "folds": 2}),
        client.submit("probe", {"checkpoints": [own], "task": task, "folds": 2, "finetune": True, "epochs": 1}),
    )
    after = run.result["training"]["after"]
    assert (run.run_progress.done, run.checkpoints, after["frequency_loss"] > 0) == (
        8,
        [f"{own}/checkpoints/step-00000008"],
        True,
    )
    assert scored.result["masked_lm_loss"] == pytest.approx(after["masked_lm_loss"], abs=1e-4)
    assert [each["checkpoint"] for each in compared.result["results"]] == models
    assert [each["name"] for each in probed.result["results"]] == models
    assert "model.safetensors" in [file.path for file in client.files(tuned.id)]
    assert [(each.id, each.summary) for each in client.datasets()] == [(run.id, run.result["dataset"])]
    assert client.lengths(run.id).examples == run.result["dataset"]["splits"]["train"]["examples"]
    assert run.bytes == sum(file.bytes for file in client.files(run.id))
    assert not [file for file in client.files(run.id) if "/." in f"/{file.path}"]


def test_a_run_job_that_moves_keeps_its_data_and_ends_with_an_unbroken_ones_weights(stocked):
    spec, report, folder_of = {**RUN, "clean": True}, Loop._report, stocked.context.data.of_job
    (unbroken,) = ended(stocked, stocked.client.submit("run", spec))
    stops = [4]

    def stop_once(loop):
        report(loop)
        if loop.state.step in stops:
            stops.clear()
            os.kill(os.getpid(), signal.SIGTERM)

    with (
        mock.patch.object(Loop, "_report", stop_once),
        mock.patch.object(build, "write_shard", side_effect=build.write_shard) as write_shard,
    ):
        (moved,) = ended(stocked, stocked.client.submit("run", spec))
    assert (moved.attempt, "Resuming from the checkpoint of step" in stocked.log(moved.id)) == (2, True)
    assert write_shard.call_count == sum(each["shards"] for each in moved.result["dataset"]["splits"].values())
    for name in ("model/model.safetensors", "dataset/train", "clean"):
        ours, theirs = (folder_of(job.id) / name for job in (moved, unbroken))
        assert ours.read_bytes() == theirs.read_bytes() if ours.is_file() else files_of(ours) == files_of(theirs)


def test_a_diverged_runs_advice_can_be_followed_and_its_checkpoint_is_an_input(stocked, dynamic):
    shutil.copytree(dynamic.folder.path, stocked.data / "dataset")
    spec = {**QUICK, "dataset": "dataset", "model": "config.json", "steps": 12, "save_every": 1, "max_bad_steps": 1}
    spec |= {"learning_rate": 1e30, "warmup_steps": 2, "start_warmup_step": 3, "max_grad_norm": 0}
    (failed,) = ended(stocked, stocked.client.submit("train", spec), state="failed")
    assert (failed.error_field, "Lower learning_rate" in failed.error) == ("spec.learning_rate", True), failed.error
    checkpoint = failed.checkpoints[-1]
    ended(
        stocked,
        stocked.client.submit("train", {**QUICK, "dataset": "dataset", "init_checkpoint": checkpoint}),
        stocked.client.submit(
            "train",
            {**QUICK, "dataset": "dataset", "branch_from": checkpoint, "learning_rate": 1e-3, "start_warmup_step": 0},
        ),
    )
    (retried,) = ended(stocked, stocked.client.retry(failed.id, {"learning_rate": 1e-3}))
    assert (retried.result["steps"], "Resuming from" in stocked.log(failed.id)) == (12, True)


@pytest.mark.acceptance
def test_a_masked_sentence_is_filled_while_the_worker_is_busy_as_transformers_fills_it(stocked, cli, tmp_path):
    import transformers

    client = stocked.client
    (run,) = ended(stocked, client.submit("run", {**RUN, "algorithm": "bpe", "vocab_size": 300}))
    sentence, real = "d1 s2 [MASK] cat [MASK].", Loop.run
    busy = client.submit("train", {**QUICK, "dataset": f"job:{run.id}", "model": "config.json"})

    def wait_for_the_answer(loop, deadline):
        job = client.submit("fill", {"checkpoint": f"job:{run.id}", "sentence": sentence, "guesses": 3})
        assert client.wait(job.id, 100).error is None
        assert [worker.state for worker in client.workers()] == ["busy"]
        return real(loop, deadline)

    with mock.patch.object(Loop, "run", wait_for_the_answer):
        ended(stocked, busy)
    result = next(client.jobs(kind="fill")).result
    model = client.download(run.id, tmp_path / "model")
    peer = transformers.pipeline("fill-mask", model=str(model), top_k=3)
    expected = peer(sentence.replace(" [MASK]", peer.tokenizer.mask_token))
    for ours, theirs in zip(result["masks"], expected, strict=True):
        assert [guess["token"].strip() for guess in ours] == [guess["token_str"].strip() for guess in theirs]
        assert [guess["probability"] for guess in ours] == pytest.approx([each["score"] for each in theirs], rel=1e-3)
    assert cli("fill", "--checkpoint", model, "--sentence", sentence).out.startswith(f"{sentence}\n  1: ")
    assert "and the model takes" in cli("fill", "--checkpoint", model, "--sentence", "a " * 999 + "[MASK]").err
