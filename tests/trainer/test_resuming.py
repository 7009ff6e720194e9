"""No stop and no fault loses a run."""

import json
import resource
import shutil
import signal

import pytest
import torch

from maskmill import MaskmillError
from maskmill.data.dataset import Dataset
from maskmill_trainer.data.loader import Loader
from maskmill_trainer.optim import OPTIMIZERS
from maskmill_trainer.step import Stepper
from tests.refusals import refused
from tests.runs import (
    assert_same_weights,
    at_step,
    command_of,
    edit_json,
    flip_a_byte,
    metrics_of,
    notices,
    saved_steps,
    scored,
    started,
    stop_at,
    trained,
    wait_for_step,
)
from tests.samples import files_of, numbered_documents, write_corpus

RUN = {"steps": 12, "batch_size": 16, "save_every": 3, "log_every": 1}


@pytest.fixture(scope="module")
def unbroken(dynamic, tmp_path_factory):
    assert dynamic.split("train").rows < 8 * RUN["batch_size"]  # So an epoch ends before step 8.
    trained(dynamic, out := tmp_path_factory.mktemp("unbroken"), **RUN)
    return out


@pytest.fixture(scope="module")
def stopped_once(dynamic, tmp_path_factory):
    stop_at(8, dynamic, out := tmp_path_factory.mktemp("stopped"), **RUN)
    return out


@pytest.fixture
def stopped(stopped_once, tmp_path):
    """With the checkpoints of steps 6 and 8."""
    return shutil.copytree(stopped_once, tmp_path / "run")


def losses(out):
    return [(line["step"], line["masked_lm_loss"]) for line in metrics_of(out)]


@pytest.fixture
def on_hangup():
    """Sets what this process does then, whether or not the tests run under `nohup`."""
    previous = signal.getsignal(signal.SIGHUP)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, previous)


def test_under_nohup_a_run_outlives_its_terminal(dynamic, unbroken, tmp_path, on_hangup):
    on_hangup(signal.SIG_IGN)
    trained(dynamic, tmp_path, at_step(4, lambda: signal.raise_signal(signal.SIGHUP)), **RUN)
    assert_same_weights(tmp_path, unbroken)


def test_each_signal_saves_first_and_the_run_ends_as_an_unbroken_one(dynamic, unbroken, tmp_path, on_hangup):
    on_hangup(signal.SIG_DFL)
    for stop, number in ((1, signal.SIGINT), (4, signal.SIGHUP), (8, signal.SIGTERM)):
        stop_at(stop, dynamic, tmp_path, number, **RUN)
        assert saved_steps(tmp_path)[-1] == stop
    assert "Resuming from the checkpoint of step 8" in notices(dynamic, tmp_path, **RUN)
    assert_same_weights(tmp_path, unbroken)
    assert losses(tmp_path) == losses(unbroken)


@pytest.mark.parametrize(
    "settings",
    [
        *({"optimizer": name} for name in OPTIMIZERS),
        {"bias_correction": False},
        {"precision": "fp16"},
        {"model": "albert-tiny"},
    ],
    ids=str,
)
def test_every_kind_of_state_is_restored(dynamic, tmp_path, small, settings):
    settings = {"model": small, **settings}
    trained(dynamic, tmp_path / "a", steps=6, **settings)
    stop_at(4, dynamic, tmp_path / "b", steps=6, **settings)
    trained(dynamic, tmp_path / "b", steps=6, **settings)
    assert_same_weights(tmp_path / "a", tmp_path / "b")
    whole, resumed = (tmp_path / name / "checkpoints/step-00000006/optimizer.safetensors" for name in "ab")
    assert whole.read_bytes() == resumed.read_bytes()


def test_the_command_saves_at_ctrl_c_and_keeps_a_second_one_out_until_then(cli, dynamic, tmp_path):
    command = command_of(dynamic, tmp_path, steps=100_000)
    with started(*command) as process:
        try:
            wait_for_step(process, tmp_path, 1)
            second = cli(*command[2:], "--overwrite")
        finally:
            process.send_signal(signal.SIGINT)
        error = process.communicate()[1]
    assert (second.status, "Another command is writing to" in second.err) == (2, True)
    assert (process.returncode, "Traceback" in error) == (1, False)
    assert f"the same command goes on from step {saved_steps(tmp_path)[-1]:,}" in error


def test_max_time_saves_and_each_start_gets_further(dynamic, unbroken, stopped):
    results = [trained(dynamic, stopped, max_time=1e-6, **RUN) for _ in range(4)]
    assert [(result.steps, result.ended_by, bool(result.model)) for result in results] == [
        *((count, "max_time", False) for count in (9, 10, 11)),
        (12, "steps", True),
    ]
    assert_same_weights(stopped, unbroken)


def test_resuming_replays_no_data(dynamic, stopped, monkeypatch):
    drawn, batch = [], Loader.parts
    monkeypatch.setattr(Loader, "parts", lambda self, index, *rest: drawn.append(index) or batch(self, index, *rest))
    trained(dynamic, stopped, **RUN)
    assert drawn == [8, 9, 10, 11]


def test_the_same_command_leaves_a_finished_run_as_it_is(dynamic, unbroken, tmp_path):
    copy = shutil.copytree(unbroken, tmp_path / "run")
    assert trained(dynamic, copy, **RUN).steps == 12
    assert files_of(copy / "model") == files_of(unbroken / "model")
    assert metrics_of(copy) == metrics_of(unbroken)


def test_the_last_checkpoints_and_the_best_are_kept(dynamic, tmp_path):
    # The rate climbs until it does harm, so the best is an early one.
    settings = {"steps": 16, "warmup_steps": 16, "learning_rate": 0.5, "save_every": 4, "eval_every": 1}
    result = trained(dynamic, tmp_path, **settings)
    loss, best = min((line["masked_lm_loss"], line["step"]) for line in metrics_of(tmp_path, "eval"))
    assert best < 12
    assert saved_steps(tmp_path) == [best, 12, 16]
    assert scored(dynamic, result.best_checkpoint).masked_lm_loss == pytest.approx(loss)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"learning_rate": 0.5}, r"--learning-rate 0\.001 → 0\.5.*--allow-changes"),
        ({"steps": 20}, "--steps 12 → 20"),
        ({"steps": 4, "allow_changes": True}, "at step 8, past --steps 4"),
        ({"seed": 1, "allow_changes": True}, "--seed 12345 → 1. These cannot change"),
        ({"batch_size": 8}, "--batch-size 16 → 8"),
        ({"dropout": 0}, "--dropout unset → 0"),
        ({"model": "mini"}, "hidden_size 128 → 256"),
    ],
)
def test_a_changed_setting_is_named_and_nothing_is_lost(dynamic, stopped, changes, message):
    before = files_of(stopped)
    with refused(message):
        trained(dynamic, stopped, **RUN | changes)
    assert files_of(stopped) == before


def test_a_change_is_taken_on_request_and_said(dynamic, stopped):
    said = notices(dynamic, stopped, **RUN | {"steps": 14, "allow_changes": True, "micro_batch_size": 4})
    assert "Changed since the checkpoint: --steps 12 → 14, --micro-batch-size 16 → 4." in said
    assert saved_steps(stopped)[-1] == 14


def test_another_dataset_is_refused_and_a_moved_one_is_not(dynamic, dataset, unbroken, stopped, tmp_path):
    with refused(f"another dataset.*{dataset.manifest.fingerprint[:12]}"):
        trained(dataset, stopped, **RUN)
    trained(Dataset(str(shutil.copytree(dynamic.folder.path, tmp_path / "moved"))), stopped, **RUN)
    assert_same_weights(stopped, unbroken)


def test_a_folder_with_other_files_is_refused(dynamic, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with refused("already holds files"):
        trained(dynamic, tmp_path)
    trained(dynamic, tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"


DAMAGE = {
    "unfinished": lambda folder: (folder / "state.json").unlink(),
    "cut state": lambda folder: (folder / "state.json").write_text('{"format_'),
    "flipped byte": lambda folder: flip_a_byte(folder / "optimizer.safetensors", -9),
    "missing weights": lambda folder: (folder / "model.safetensors").unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_the_newest_whole_checkpoint_is_used(dynamic, unbroken, stopped, damage):
    DAMAGE[damage](stopped / "checkpoints/step-00000008")
    with (stopped / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9, "spl')
    said = notices(dynamic, stopped, **RUN)
    assert "Resuming from the checkpoint of step 6" in said
    assert ("step-00000008 is damaged" in said) == (damage != "unfinished")
    assert_same_weights(stopped, unbroken)
    assert losses(stopped) == losses(unbroken)


def test_a_run_of_the_first_sampler_keeps_its_one_track_and_a_newer_sampler_is_refused(dynamic, tmp_path, monkeypatch):
    def state_of(name, step):
        return tmp_path / f"{name}/checkpoints/step-{step:08}/state.json"

    run = {"steps": 4, "batch_size": 128}
    with monkeypatch.context() as patch:
        patch.setattr("maskmill_trainer.setup.run_setup.usual_tracks", lambda _: 1)
        trained(dynamic, tmp_path / "unbroken", **run)
        stop_at(2, dynamic, tmp_path / "old", **run)
    edit_json(state_of("old", 2), sampler={"version": 3, "lanes": 32})
    with refused("by sampler version 3, and this maskmill has 2"):
        trained(dynamic, tmp_path / "old", **run)
    edit_json(state_of("old", 2), sampler={"version": 1, "lanes": 32})
    trained(dynamic, tmp_path / "branch", branch_from=state_of("old", 2).parent, **run)
    trained(dynamic, tmp_path / "old", **run)
    trained(dynamic, tmp_path / "new", **run)
    assert_same_weights(tmp_path / "old", tmp_path / "unbroken")
    assert losses(tmp_path / "new") != losses(tmp_path / "unbroken")
    tracks = [json.loads(state_of(name, 4).read_text())["sampler"]["tracks"] for name in ("old", "branch", "new")]
    assert tracks == [1, 1, 2]


def test_a_newer_format_and_a_run_with_no_whole_checkpoint_are_left_alone(dynamic, stopped):
    state = stopped / "checkpoints/step-00000008/state.json"
    assert json.loads(state.read_text())["format_version"] == 3
    edit_json(state, format_version=4)
    with refused("has format 4; this maskmill reads up to 3"):
        trained(dynamic, stopped, **RUN)
    for folder in (stopped / "checkpoints").iterdir():
        DAMAGE["cut state"](folder)
    with refused("No checkpoint is whole"):
        trained(dynamic, stopped, **RUN)
    assert saved_steps(stopped) == [6, 8]


def test_a_write_that_fails_names_the_file_and_leaves_the_run_resumable(cli, dynamic, unbroken, stopped):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        failed = cli(*command_of(dynamic, stopped, **RUN)[2:])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failed.status, "step-00000009/optimizer.safetensors: File too large" in failed.err) == (1, True)
    assert saved_steps(stopped) == [6, 8]
    trained(dynamic, stopped, **RUN)
    assert_same_weights(stopped, unbroken)


def test_a_full_disk_is_explained_and_leaves_the_run_resumable(dynamic, unbroken, stopped):
    log = stopped / "metrics.jsonl"

    def fill_the_disk():
        log.rename(stopped / "aside")
        log.symlink_to("/dev/full")

    with pytest.raises(MaskmillError, match=r"metrics\.jsonl: No space left on device\. Free some space"):
        trained(dynamic, stopped, at_step(10, fill_the_disk), **RUN)
    (stopped / "aside").replace(log)
    trained(dynamic, stopped, **RUN)
    assert_same_weights(stopped, unbroken)


def test_a_damaged_shard_stops_the_run_at_the_step_that_needs_it(make, tmp_path):
    corpus = write_corpus(tmp_path / "a.txt", numbered_documents(8))
    whole = make(corpus, max_seq_length=48, dupe_factor=2, eval_fraction=0)
    first, second = whole.split("train").shards
    copy = Dataset(str(shutil.copytree(whole.folder.path, tmp_path / "data")))
    flip_a_byte(copy.folder.path / second.path, 100)
    settings = {"steps": first.rows + 3, "batch_size": 1}
    with refused(f"{second.path} is damaged in block 0.*goes on from step {first.rows}"):
        trained(copy, tmp_path / "run", **settings)
    for name in ("run", "unbroken"):
        trained(whole, tmp_path / name, **settings)
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


@pytest.mark.parametrize("shard_format", ["parquet", "tfrecord"])
def test_a_damaged_held_out_shard_is_named_and_no_step_is_lost(datasets, tmp_path, shard_format):
    whole, settings = datasets[shard_format], {"steps": 4, "batch_size": 2, "eval_every": 4}
    copy = Dataset(str(shutil.copytree(whole.folder.path, tmp_path / "data")))
    shard = copy.split("eval").shards[0]
    damage = at_step(2, lambda: flip_a_byte(copy.folder.path / shard.path, 300))
    with refused(f"{shard.path} is damaged in block 0.*goes on from step 4"):
        trained(copy, tmp_path / "run", damage, **settings)
    assert trained(whole, tmp_path / "run", **settings).after.num_examples == shard.rows


@pytest.fixture
def spoil(monkeypatch):
    """Makes the loss NaN in the given calls, which count from 1. Each step makes one."""

    def start(calls):
        take, made = Stepper.take, []

        def spoiled(stepper, *arguments):
            made.append(None)
            factor = torch.nan if len(made) in calls else 1
            with stepper.model.heads.masked_lm.register_forward_hook(lambda _, __, output: output * factor):
                return take(stepper, *arguments)

        monkeypatch.setattr(Stepper, "take", spoiled)

    return start


def test_a_step_whose_loss_is_not_finite_is_named_and_skipped(dynamic, tmp_path, spoil):
    spoil({3})
    assert "Step 3 is skipped: the loss is not finite" in notices(dynamic, tmp_path, **RUN)
    assert metrics_of(tmp_path)[-1]["skipped_steps"] == 1
    assert scored(dynamic, tmp_path).is_finite


def test_lasting_divergence_names_the_step_and_keeps_the_good_checkpoint(dynamic, unbroken, stopped, spoil):
    spoil({2, 3})
    with pytest.raises(MaskmillError, match=r"diverged at step 11.*no step from 10 on.*checkpoint of step 9"):
        trained(dynamic, stopped, max_bad_steps=2, **RUN)
    trained(dynamic, stopped, **RUN)
    assert_same_weights(stopped, unbroken)


def test_weights_that_an_update_spoiled_never_replace_a_checkpoint(dynamic, stopped):
    before = files_of(stopped / "checkpoints")
    with pytest.raises(MaskmillError, match="diverged at step 9: the weights no longer give a finite loss"):
        trained(dynamic, stopped, learning_rate=1e30, allow_changes=True, **RUN)
    assert files_of(stopped / "checkpoints") == before


def test_after_divergence_without_a_checkpoint_the_folder_can_be_used_again(dataset, tmp_path):
    with pytest.raises(MaskmillError, match="Training diverged at step 3"):
        trained(dataset, tmp_path, learning_rate=1e30)
    assert not (tmp_path / "model").exists()
    assert trained(dataset, tmp_path).steps == 3
