"""The paths that only a GPU takes."""

import dataclasses
import warnings

import numpy as np
import pytest
import torch

from maskmill.runs.state import RunSettings
from maskmill_api.settings import WorkerSpec
from maskmill_api.worker.abilities import offer_of
from maskmill_cli.service.job import gpu_names
from maskmill_trainer.data.loader import Loader
from maskmill_trainer.data.prefetch import Prefetcher
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.models.attention import Grouping, attend_by_flash
from maskmill_trainer.optim import OPTIMIZERS
from maskmill_trainer.setup.micro_batch import find_micro_batch_size
from tests.runs import (
    CPU,
    EXAMPLES,
    assert_same_weights,
    gradients,
    metrics_of,
    notices,
    random_model,
    scored,
    stepper_of,
    stop_at,
    trained,
)
from tests.samples import layout_of
from tests.trainer.test_gpu_path import MODELS
from tests.trainer.test_modernbert import documents

pytestmark = pytest.mark.gpu
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}


def assert_near(found, expected, tolerance):
    """Compare all gradients as one vector, and each by itself, with room for those that are mere rounding."""
    whole = torch.cat([gradient.flatten() for gradient in expected.values()]).norm()
    errors = {name: (found[name] - gradient).norm() for name, gradient in expected.items()}
    assert torch.stack(list(errors.values())).norm() <= tolerance * whole
    for name, gradient in expected.items():
        assert errors[name] <= tolerance * (2 * gradient.norm() + 0.01 * whole), name


@pytest.fixture
def flash():
    if (hardware := Hardware.choose("auto", "auto")).attention != "flash":  # A rehearsal sets this up too.
        pytest.skip("This device has no FlashAttention.")
    return hardware


@pytest.mark.parametrize(
    ("precision", "method", "tolerance"), [("fp32", None, 1e-3), ("auto", None, 0.1), ("auto", "padded", 0.1)]
)
@pytest.mark.parametrize("name", MODELS)
def test_gradients_agree_with_the_cpu(name, precision, method, tolerance):
    (model, examples), hardware = MODELS[name](), Hardware.choose("cuda", precision)
    if hardware.precision == "fp16":
        pytest.skip("Its gradients are scaled. The runs below cover it.")
    expected, _ = gradients(model, examples, 5)
    found, _ = gradients(
        model.cuda(), examples, 3, dataclasses.replace(hardware, attention=method or hardware.attention)
    )
    assert_near(found, expected, tolerance)


@pytest.mark.parametrize("reach", [None, 5])
def test_flash_attention_drops_weights_in_its_window_and_the_same_ones_backward(flash, reach):
    offsets, positions = np.array([0, 64, 104]), torch.cat([torch.arange(64), torch.arange(40)]).cuda()
    on_host = Grouping.of(offsets, offsets, "flash")
    spans = dataclasses.replace(
        on_host, query_offsets=on_host.query_offsets.cuda(), key_offsets=on_host.key_offsets.cuda()
    )
    torch.manual_seed(0)
    queries, keys, of_result = torch.randn(3, 104, 64, device="cuda", dtype=torch.bfloat16)
    values = torch.eye(64).to(keys)[positions].requires_grad_()  # The result is then the weights.
    whole, thinned = (attend_by_flash(queries, keys, values, spans, 1, rate, reach) for rate in (0.0, 0.5))
    lengths = torch.tensor([64] * 64 + [40] * 40).cuda()
    is_seen = (positions[:64] < lengths[:, None]) & ((positions[:64] - positions[:, None]).abs() <= (reach or 64))
    assert (whole > 0).equal(is_seen)
    torch.testing.assert_close(thinned, 2 * whole * (thinned > 0), atol=0.01, rtol=0.03)
    assert 0.42 < thinned.count_nonzero() / whole.count_nonzero() < 0.58
    (of_values,) = torch.autograd.grad(thinned, values, of_result)
    torch.testing.assert_close(of_values[:64], thinned[:64].T @ of_result[:64], atol=0.05, rtol=0.05)


@pytest.mark.parametrize("name", ["bert", "modernbert"])
def test_compiled_layers_and_loss_agree_with_the_cpu_and_are_not_compiled_again(flash, name):
    model = random_model(name == "bert", name, **NO_DROPOUT, local_attention=8).train()
    examples = EXAMPLES if name == "bert" else documents(37, 11, 11, 10, 5)
    expected, _ = gradients(model, examples, 5)
    model.cuda().compile_with()
    gradients(model, examples.take(np.array([0, 0, 1])), 3, flash)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_near(gradients(model, examples, 5, flash)[0], expected, 0.1)


@pytest.mark.parametrize(
    ("name", "precision", "optimizer"),
    [
        ("bert", "auto", "adamw"),
        ("bert", "fp16", "lamb"),
        ("bert", "fp32", "adamw"),
        ("modernbert", "auto", "stableadamw"),
    ],
)
def test_a_step_waits_for_the_gpu_once(name, precision, optimizer):
    (model, examples), hardware = MODELS[name](), Hardware.choose("cuda", precision)
    stepper = stepper_of(model.cuda().train(), hardware, optimizer=optimizer)
    batches = [model.batch_of(part, hardware.attention).pinned() for part in examples.in_batches(2)]
    stepper.take(0, batches, 0.0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            stepper.take(1, batches, 0.0)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits = [f"{each.filename}:{each.lineno}" for each in caught if "called a synchronizing" in str(each.message)]
    assert len(waits) == 1, waits


@pytest.mark.parametrize("corrected", [True, False])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_fused_optimizers_agree_with_the_cpu(optimizer, corrected):
    weights = []
    for hardware in (CPU, Hardware.choose("cuda", "fp32")):
        model = random_model().to(hardware.device)
        stepper = stepper_of(model, hardware, optimizer=optimizer, bias_correction=corrected, epsilon=1e-3)
        for index in range(3):
            stepper.take(index, [model.batch_of(EXAMPLES, hardware.attention)], 0.01)
        weights.append(model.cpu().state_dict())
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_prefetched_batches_are_pinned(dynamic):
    hardware = Hardware.choose("cuda", "auto")
    settings = RunSettings.model_construct(steps=1, micro_batch_size=4)
    prefetcher = Prefetcher(Loader.of(dynamic, 4, seed=1), random_model().batch_of, settings, World(hardware.device))
    (batch,) = prefetcher.fetch(0).batches
    assert batch.tokens.ids.is_pinned()
    assert batch.to(hardware.device).tokens.ids.tolist() == batch.tokens.ids.tolist()


def test_the_micro_batch_shrinks_when_memory_is_taken():
    hardware, model = Hardware.choose("cuda", "fp32"), random_model(intermediate_size=8192).cuda()
    free, total = torch.cuda.mem_get_info()
    taken = torch.empty(free - total // 10 - (1 << 30), dtype=torch.uint8, device="cuda")
    assert 1 < find_micro_batch_size(model, layout_of(512, 77), hardware, 256, 1) < 64
    del taken


def test_a_run_goes_on_when_its_micro_batch_does_not_fit(dataset, tmp_path):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(
        (torch.cuda.memory_reserved() + (512 << 20)) / torch.cuda.mem_get_info()[1]
    )
    try:
        said = notices(dataset, tmp_path, model="mini", device="cuda", batch_size=2048, micro_batch_size=2048)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Memory ran out" in said
    assert (metrics_of(tmp_path)[-1]["step"], metrics_of(tmp_path)[-1]["skipped_steps"]) == (3, 0)


@pytest.mark.parametrize("settings", [{"precision": "auto"}, {"precision": "fp16"}, {"compile": True}], ids=str)
def test_a_run_stops_resumes_and_learns(dataset, tmp_path, settings):
    settings = {"steps": 60, "batch_size": 16, "device": "cuda", "peak_tflops": 100, "save_every": 20, **settings}
    stop_at(30, dataset, tmp_path, **settings)
    result = trained(dataset, tmp_path, **settings)
    assert result.after.masked_lm_loss < result.before.masked_lm_loss - 2
    assert scored(dataset, tmp_path).masked_lm_loss == pytest.approx(result.after.masked_lm_loss, abs=0.05)
    assert 0 < metrics_of(tmp_path)[-1]["model_flops_utilisation"] < 1


def test_two_gpus_over_nccl_agree_with_one(dynamic, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("NCCL needs two GPUs.")
    for count in (1, 2):
        trained(dynamic, tmp_path / str(count), device="cuda", processes=count, dropout=0, steps=5)
    assert_same_weights(tmp_path / "1", tmp_path / "2", tolerance=1e-4)


def test_a_worker_offers_the_gpus_that_it_is_given():
    assert offer_of(WorkerSpec(can=["train"], gpus="0"), gpu_names).gpus == [torch.cuda.get_device_name(0)]
