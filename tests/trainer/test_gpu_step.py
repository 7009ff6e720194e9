"""What a step does for a GPU, checked without one: its waits, its memory, its compiling and its checkpoints."""

import dataclasses
import errno
import json
import threading

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from maskmill import MaskmillError
from maskmill.model_files.architecture import ARCHITECTURES
from maskmill.numeric.arrays import offsets_of, positions_of
from maskmill.runs.checkpoint_store import CheckpointStore
from maskmill.runs.state import RunSettings
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.models.compiling import compiled
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.optim import OPTIMIZERS
from maskmill_trainer.optim.adamw import AdamW
from maskmill_trainer.setup.compile_choice import repays_compiling
from maskmill_trainer.setup.micro_batch import step_bytes, trial_loss
from tests.flash_on_cpu import flash_on_cpu
from tests.runs import (
    CPU,
    EXAMPLES,
    assert_same_weights,
    at_step,
    notices,
    random_model,
    saved_steps,
    stepper_of,
    trained,
)
from tests.samples import files_of, layout_of
from tests.trainer.test_modernbert import documents, modern_model


class Reads(TorchFunctionMode):
    """Counts the lists that are read from the meta device, and answers with ones. Any other read fails there."""

    count = 0

    def __torch_function__(self, function, _, arguments=(), options=None):
        if function is torch.Tensor.tolist and arguments[0].is_meta:
            self.count += 1
            return [1.0] * len(arguments[0])
        return function(*arguments, **options or {})


@pytest.mark.parametrize(
    ("family", "method", "optimizer"),
    [*(("bert", "flash", name) for name in OPTIMIZERS), ("modernbert", "flash", "adamw"), ("bert", "padded", "adamw")],
)
def test_a_step_waits_for_the_device_once(family, method, optimizer):
    hardware = Hardware(torch.device("meta"), "fp32", method)
    model = random_model(family == "bert", family).to(hardware.device).train()
    stepper = stepper_of(model, hardware, optimizer=optimizer)
    with Reads() as reads:
        step = stepper.take(0, [model.batch_of(part, method) for part in EXAMPLES.in_batches(2)], 0.01)
    assert (reads.count, step.applied) == (1, True)


def test_the_scale_of_fp16_is_read_in_that_one_wait(monkeypatch):
    model = random_model()
    stepper = stepper_of(model, dataclasses.replace(CPU, precision="fp16"))
    stepper.scaler.load_state_dict(stepper.scaler.state_dict() | {"scale": 2.0**30})
    monkeypatch.delattr(torch.amp.GradScaler, "get_scale")
    step = stepper.take(0, [model.batch_of(EXAMPLES)], 0.01)
    assert (step.applied, step.fault, step.loss_scale) == (False, None, 2**29)


def peak_bytes(action):
    """The most that PyTorch's allocator has given out at once during the action."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        action()
    changes = [
        (each.start_ns(), each.nbytes()) for each in profile.kineto_results.events() if each.name() == "[memory]"
    ]
    return np.cumsum([size for _, size in sorted(changes)]).max()


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_the_estimate_of_memory_covers_the_measured_peak_and_is_not_far_above_it(family):
    model, layout = random_model(False, family, vocab_size=2000).train(), layout_of(96, 32)
    fixed, each = step_bytes(model, layout, CPU)
    stepper = stepper_of(model, optimizer="lamb")
    peak = peak_bytes(lambda: stepper.take(0, [model.batch_of(documents(*[96] * 8))], 0.01))
    assert peak < fixed + 8 * each < 2.5 * peak


def test_packed_rows_need_no_more_memory_than_the_search_tried():
    model, hardware = modern_model().train(), dataclasses.replace(CPU, attention="padded")
    lengths = [512, *[16] * 96]
    packed = dataclasses.replace(
        documents(*lengths).with_rows(np.arange(5) * 512), position_ids=positions_of(offsets_of(np.array(lengths)))
    )
    tried = peak_bytes(lambda: trial_loss(model, layout_of(512, 171), hardware, 4).backward())
    model.zero_grad()
    stepper = stepper_of(model, hardware)
    assert peak_bytes(lambda: stepper.accumulate_gradients([model.batch_of(packed, "padded")])) < 1.1 * tried


@pytest.fixture
def settings(small):
    return {"model": str(small), "steps": 8, "batch_size": 8, "save_every": 2, "dropout": 0}


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(Hardware, "choose", lambda *_: dataclasses.replace(CPU, attention="flash"))
    monkeypatch.setattr("maskmill_trainer.checkpoint.run_record.writes_behind", lambda _: True)
    with flash_on_cpu():
        yield


@pytest.fixture(scope="module")
def plain(dynamic, small, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    trained(dynamic, out, model=str(small), steps=8, batch_size=8, save_every=2, dropout=0)
    return out


def fail_once(monkeypatch, owner, name, call, error):
    """Make the method raise at that call, counted from 1, after it has done its work."""
    method, calls = getattr(owner, name), iter(range(1, 1000))

    def failing(*arguments):
        result = method(*arguments)
        if next(calls) == call:
            raise error
        return result

    monkeypatch.setattr(owner, name, failing)


def test_a_step_that_runs_out_of_memory_is_taken_again_in_halves(dynamic, plain, settings, tmp_path, monkeypatch):
    fail_once(monkeypatch, torch.autograd, "backward", 4, torch.OutOfMemoryError())
    said = notices(dynamic, tmp_path, **settings)
    assert "Memory ran out at step 4, which is taken again with --micro-batch-size 4." in said
    assert_same_weights(tmp_path, plain, tolerance=1e-5)
    assert "4 examples at once" in notices(dynamic, tmp_path, **settings)


def test_a_half_done_update_is_dropped_for_the_last_checkpoint(dynamic, plain, settings, tmp_path, monkeypatch):
    fail_once(monkeypatch, AdamW, "update", 7, torch.OutOfMemoryError())  # The first of step 4's two groups.
    said = notices(dynamic, tmp_path, overwrite=True, **settings)
    assert "Memory ran out after step 3. The run goes on from its last checkpoint" in said
    assert "Resuming from the checkpoint of step 2" in said
    assert_same_weights(tmp_path, plain, tolerance=1e-5)


def test_a_run_that_never_fits_says_so(dynamic, settings, tmp_path, monkeypatch):
    def no_room(_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.autograd, "backward", no_room)
    with pytest.raises(MaskmillError, match=r"Out of memory.*activation_checkpointing"):
        trained(dynamic, tmp_path, **settings)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_training_goes_on_while_a_checkpoint_is_written(dynamic, plain, settings, tmp_path, monkeypatch):
    settings, next_step_is_done = settings | {"keep_checkpoints": 9}, threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr("maskmill_trainer.checkpoint.run_record.writes_behind", lambda _: False)
        trained(dynamic, tmp_path / "at once", **settings)
    save = CheckpointStore.save

    def late_save(*arguments):
        assert next_step_is_done.wait(60)
        save(*arguments)

    monkeypatch.setattr(CheckpointStore, "save", late_save)
    trained(dynamic, tmp_path / "behind", at_step(3, next_step_is_done.set), **settings)
    assert saved_steps(tmp_path / "behind") == [2, 4, 6, 8]
    for step in (2, 8):
        behind, at_once = (
            json.loads((tmp_path / name / f"checkpoints/step-{step:08}/state.json").read_text())
            for name in ("behind", "at once")
        )
        assert (behind["step"], behind["sha256"]) == (step, at_once["sha256"])
    assert files_of(tmp_path / "behind/model").keys() == files_of(plain / "model").keys()
    assert_same_weights(tmp_path / "behind", plain, tolerance=1e-5)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_a_write_that_fails_behind_the_training_stops_it(dynamic, plain, settings, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        fail_once(patch, CheckpointStore, "update", 2, OSError(errno.ENOSPC, "No space left", "state.json"))
        with pytest.raises(MaskmillError, match=r"state\.json: No space left\. Free some space"):
            trained(dynamic, tmp_path, **settings)
    assert saved_steps(tmp_path) == [2]
    trained(dynamic, tmp_path, **settings)
    assert_same_weights(tmp_path, plain, tolerance=1e-5)


@pytest.mark.parametrize(
    ("size", "steps", "changes", "expected"),
    [
        ("base", 100_000, {}, True),
        ("base", 200, {}, False),
        ("base", 3000, {}, True),
        ("base", 3000, {"processes": 8}, False),
        ("base", 100_000, {"max_time": 60}, False),
        ("tiny", 10_000, {}, False),
        ("mini", 100_000, {}, True),
    ],
)
def test_only_a_run_of_some_minutes_repays_compiling(size, steps, changes, expected):
    kind = ARCHITECTURES["bert"]
    config = kind.model_validate({**kind.named_sizes[size], "vocab_size": 30_000})
    run = RunSettings.model_construct(**{"steps": steps, "processes": 1, **changes})
    assert repays_compiling(run, config, steps * 256 * 512, peak=989) == expected


def test_a_default_compile_that_fails_is_a_warning_and_a_requested_one_an_error(
    dynamic, plain, settings, tmp_path, monkeypatch
):
    def no_compiler(*_):
        raise OSError("No C compiler was found.")

    monkeypatch.setattr(Model.compile_with, "__defaults__", (lambda function: compiled(function, no_compiler),))
    monkeypatch.setattr("maskmill_trainer.setup.run_setup.compiles_by_default", lambda *_: True)
    said = notices(dynamic, tmp_path / "default", **settings)
    assert "goes on without it, more slowly: No C compiler was found. --no-compile saves the attempt." in said
    assert json.loads((tmp_path / "default/run.json").read_text())["spec"]["compile"] is False
    assert_same_weights(tmp_path / "default", plain)
    assert "compile" not in notices(dynamic, tmp_path / "off", compile=False, **settings)
    with pytest.raises(MaskmillError, match=r"torch\.compile failed.*compile=False"):
        trained(dynamic, tmp_path / "on", compile=True, **settings)
