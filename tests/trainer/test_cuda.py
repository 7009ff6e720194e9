"""The paths that only a GPU takes."""

import dataclasses

import pytest
import torch

from maskmill_api.settings import WorkerSpec
from maskmill_api.worker.abilities import offer_of
from maskmill_cli.service.job import gpu_names
from maskmill_trainer.data.loader import Loader
from maskmill_trainer.data.prefetch import Prefetcher
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.distributed.world import World
from maskmill_trainer.models import attention
from maskmill_trainer.optim import OPTIMIZERS
from maskmill_trainer.setup.micro_batch import find_micro_batch_size
from tests.runs import (
    CPU,
    EXAMPLES,
    assert_same_weights,
    gradients,
    metrics_of,
    random_model,
    scored,
    stepper_of,
    stop_at,
    trained,
)
from tests.samples import layout_of
from tests.trainer.test_modernbert import documents, modern_model

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
def test_gradients_agree_with_the_cpu(precision, tolerance):
    expected, _ = gradients(random_model(), EXAMPLES, 4)
    found, _ = gradients(random_model().cuda(), EXAMPLES, 3, Hardware.choose("cuda", precision))
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def test_variable_length_attention_is_used_and_agrees_with_padding(monkeypatch):
    hardware, calls, kernel = Hardware.choose("cuda", "bf16"), [], attention.varlen_attn
    monkeypatch.setattr(attention, "varlen_attn", lambda *arguments: calls.append(None) or kernel(*arguments))
    flash, padded = (
        gradients(random_model().cuda(), EXAMPLES, 4, dataclasses.replace(hardware, attention=method))[0]
        for method in ("flash", "padded")
    )
    assert len(calls) == 2
    torch.testing.assert_close(flash, padded, atol=0.05, rtol=0.05)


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
    prefetcher = Prefetcher(Loader.of(dynamic, 4, seed=1), random_model().batch_of, 4, 1, World(hardware.device))
    (batch,) = prefetcher.fetch(0).batches
    assert batch.tokens.ids.is_pinned()
    assert batch.to(hardware.device).tokens.ids.tolist() == batch.tokens.ids.tolist()


def test_the_micro_batch_shrinks_when_memory_is_taken():
    hardware, model = Hardware.choose("cuda", "fp32"), random_model(intermediate_size=8192).cuda()
    free, total = torch.cuda.mem_get_info()
    taken = torch.empty(free - total // 10 - (1 << 30), dtype=torch.uint8, device="cuda")
    assert 1 < find_micro_batch_size(model, layout_of(512, 77), hardware, 256, 1) < 64
    del taken


@pytest.mark.parametrize("settings", [{"precision": "auto"}, {"precision": "fp16"}, {"compile": True}], ids=str)
def test_a_run_stops_resumes_and_learns(dataset, tmp_path, settings):
    settings = {"steps": 60, "batch_size": 16, "device": "cuda", "peak_tflops": 100, **settings}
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


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_modernberts_gradients_are_those_of_the_cpu(precision):
    model, examples = modern_model(), documents(37, 11, 11, 3)
    expected, _ = gradients(model, examples, 4)
    found, _ = gradients(model.cuda(), examples, 4, Hardware.choose("cuda", precision))
    for name, gradient in expected.items():
        assert (found[name] - gradient).norm() <= (1e-3 if precision == "fp32" else 0.1) * gradient.norm()


def test_a_worker_offers_the_gpus_that_it_is_given():
    assert offer_of(WorkerSpec(can=["train"], gpus="0"), gpu_names).gpus == [torch.cuda.get_device_name(0)]
