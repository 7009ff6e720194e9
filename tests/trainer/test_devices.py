"""Which device and precision a machine gets, and what is said when its GPU cannot be used. The cards are simulated."""

import pytest
import torch

from maskmill import InputError
from maskmill.system.gpus import installed_gpus
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.metrics.peak_flops import peak_tflops
from tests.cards import install_smi, simulate

TOO_OLD = (
    "CUDA initialization: The NVIDIA driver on your system is too old (found version 12020). Please update your GPU "
    "driver. (Triggered internally at /pytorch/c10/cuda/CUDAFunctions.cpp:119.)"
)
MISMATCH = "CUDA initialization: Error 803: unsupported display driver / cuda driver combination (Triggered internally"


@pytest.mark.parametrize(
    ("card", "cuda", "precision", "peak"),
    [
        ("GTX 1080", "12.6", "fp32", None),
        ("V100", "12.6", "fp16", 125),
        ("T4", "13.0", "fp16", 65),
        ("A100", "13.0", "bf16", 312),
        ("A100 1g", "13.0", "bf16", 40.4),
        ("A100 3g", "13.0", "bf16", 121.3),
        ("L4", "13.0", "bf16", 121),
        ("RTX 4090", "13.0", "bf16", None),
        ("H100", "13.0", "bf16", 989),
        ("H100 PCIe", "13.0", "bf16", 756),
        ("H100 1g", "13.0", "bf16", 119.9),
        ("B200", "13.0", "bf16", 2250),
        ("future", "13.0", "bf16", None),
    ],
)
def test_each_card_gets_its_precision_and_its_peak(monkeypatch, tmp_path, card, cuda, precision, peak):
    simulate(monkeypatch, tmp_path, card, cuda=cuda)
    hardware = Hardware.choose("auto", "auto")
    assert (hardware.is_cuda, hardware.precision) == (True, precision)
    assert peak_tflops(hardware) == pytest.approx(peak, abs=0.1)


@pytest.mark.parametrize(
    ("cards", "machine", "expected"),
    [
        (["H100"], {"cuda": None}, r"H100 80GB HBM3\), but PyTorch .* is built without CUDA\. Install a CUDA build"),
        (["A100"], {"warning": TOO_OLD}, r"driver 535\.104\.05 is too old: it runs CUDA 12\.2, .* needs CUDA 13\.0"),
        (["A100"], {"warning": MISMATCH}, r"Error 803: .* combination\. Check that `nvidia-smi` works"),
        (["V100"], {}, r"no kernels for GPU 0 \(Tesla V100.* is 7\.0\. It is built for 7\.5, .* for CUDA 12\.6"),
        (["B200"], {"cuda": "12.6"}, r"no kernels for GPU 0 .* built for a later CUDA"),
        (["K80"], {}, "No build of this PyTorch"),
        (["A100", "GTX 1080"], {}, "no kernels for GPU 1 .* only the other GPUs in CUDA_VISIBLE_DEVICES"),
    ],
)
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_gpu_that_cannot_be_used_is_an_error_with_its_cause(monkeypatch, tmp_path, cards, machine, expected, device):
    simulate(monkeypatch, tmp_path, *cards, **machine)
    with pytest.raises(InputError, match=f"{expected}.* To use the CPU instead, pass device='cpu'"):
        Hardware.choose(device, "auto")
    assert not Hardware.choose("cpu", "auto").is_cuda


def test_bf16_on_a_card_without_it_is_refused(monkeypatch, tmp_path):
    simulate(monkeypatch, tmp_path, "T4")
    with pytest.raises(InputError, match=r"Tesla T4 has no bf16\. Use precision='fp16'"):
        Hardware.choose("auto", "bf16")


def test_hiding_all_gpus_means_the_cpu_and_naming_a_wrong_one_does_not(monkeypatch, tmp_path):
    simulate(monkeypatch, tmp_path, "H100", found=False)
    for value in ("", "-1", "NoDevFiles"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
        assert not Hardware.choose("auto", "auto").is_cuda
        with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES hides all GPUs"):
            Hardware.choose("cuda", "auto")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES is 1, which names none"):
        Hardware.choose("auto", "auto")


def test_a_gpu_is_found_without_its_driver_but_a_hosts_gpu_does_not_count(monkeypatch, tmp_path):
    simulate(monkeypatch, tmp_path)
    (card := tmp_path / "sys/bus/pci/devices/0000:00:1e.0").mkdir(parents=True)
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030200\n")
    with pytest.raises(InputError, match=r"PCI device 0000:00:1e\.0\), but NVIDIA's driver is not loaded"):
        Hardware.choose("auto", "auto")
    (tmp_path / "nvidia").mkdir()
    (card / "driver").symlink_to(tmp_path / "nvidia")
    assert not Hardware.choose("auto", "auto").is_cuda  # As in a container that was given no GPU.
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/nvidia0").touch()
    assert installed_gpus().names == ["/dev/nvidia0"]


def test_train_eval_and_run_refuse_before_they_write(monkeypatch, tmp_path, cli, dataset, corpus):
    simulate(monkeypatch, tmp_path, "H100", cuda=None)
    out = tmp_path / "out"
    for words in (
        ["train", dataset.folder, "--out", out],
        ["eval", dataset.folder, "--checkpoint", out],
        ["run", corpus, "--out", out],
    ):
        outcome = cli(*words)
        assert (outcome.status, out.exists()) == (2, False)
        assert "built without CUDA" in outcome.err
        assert "pass --device cpu" in outcome.err


@pytest.mark.skipif(torch.cuda.is_available(), reason="The worker's child process would find the real GPU.")
def test_a_worker_refuses_to_start_and_says_how_to_ask_for_the_cpu(monkeypatch, tmp_path, cli):
    install_smi(monkeypatch, tmp_path, "echo 'NVIDIA H100 PCIe, 580.65.06'")
    outcome = cli("worker", "--server", "http://127.0.0.1:9", "--work-dir", tmp_path)
    assert outcome.status == 2
    assert "This machine has a GPU (NVIDIA H100 PCIe), but" in outcome.err
    assert "pass --gpus none" in outcome.err
