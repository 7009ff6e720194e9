import dataclasses
import json

import pytest
import torch

from maskmill.specs.training import DoctorSpec
from maskmill_cli import doctor
from maskmill_trainer import checkup
from maskmill_trainer.distributed.toolchain import lack_for_compiling
from maskmill_trainer.trial_step import TrialStep
from tests.cards import simulate
from tests.runs import CPU


@pytest.fixture
def here(monkeypatch):
    """Check PyTorch in this process, where the cards can be simulated."""
    monkeypatch.setattr(doctor, "_of_training", lambda spec: list(checkup.check_training(spec)))


def test_a_sound_machine_is_described_and_its_steps_agree(cli):
    report = cli("doctor", "--device", "cpu", "--precision", "bf16", "--json").json
    findings = report["findings"]
    assert (report["ok"], findings["device"]["text"]) == (True, "cpu, as asked")
    assert findings["pytorch"]["version"] == torch.__version__
    assert "trainer" in findings["extras"]["installed"]
    for model in ("tiny", "modernbert-tiny"):
        assert 1e-4 < findings[f"step, {model}"]["gradient_error"] < 0.05


def test_an_unusable_gpu_is_a_problem_with_a_fix(cli, here, monkeypatch, tmp_path):
    simulate(monkeypatch, tmp_path, "V100")
    outcome = cli("doctor")
    assert outcome.status == 1
    for words in ("535.104.05, for Tesla V100", "PROBLEM: PyTorch", "built for CUDA 12.6", "Problems: 1."):
        assert words in " ".join(outcome.out.split())


@pytest.mark.parametrize(
    ("card", "precision", "method", "peak"), [("T4", "fp16", "padded", "65"), ("H100 1g", "bf16", "flash", "120")]
)
def test_each_card_is_told_its_precision_kernel_and_peak(
    cli, here, monkeypatch, tmp_path, card, precision, method, peak
):
    simulate(monkeypatch, tmp_path, card, card)
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: True)
    monkeypatch.setattr(checkup, "_try_step", lambda *_: checkup.Finding("step", "A simulated card takes none."))
    findings = cli("doctor", "--json").json["findings"]
    assert (findings["precision"]["precision"], findings["device"]["processes"]) == (precision, 2)
    assert findings["attention, bert"]["method"] == findings["attention, modernbert"]["method"] == method
    assert f"peak {peak} TFLOP/s" in findings["gpu 1"]["text"]


def test_without_pytorch_it_still_reports_and_fails_only_if_a_gpu_was_asked_for(cli, monkeypatch):
    monkeypatch.setattr(doctor, "is_installed", lambda module: module != "torch")
    outcome = cli("doctor")
    assert (outcome.status, "cores" in outcome.out, 'pip install ".[trainer]"' in outcome.out) == (0, True, True)
    assert cli("doctor", "--device", "cuda").status == 1


def test_a_pytorch_that_cannot_load_is_a_problem(cli, monkeypatch, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('libcudnn.so.9: cannot open shared object file')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    outcome = cli("doctor", "--json")
    finding = json.loads(outcome.out)["findings"]["training"]
    assert (outcome.status, "libcudnn.so.9" in finding["text"], finding["status"]) == (1, True, "problem")


def test_a_missing_compiler_is_a_note_until_compiling_is_asked_for(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert checkup._compiling(DoctorSpec(), None).status == "note"
    *_, last = checkup.check_training(DoctorSpec(device="cpu", compile=True))
    assert (last.status, "no C++ compiler (no-such-compiler)" in last.text) == ("problem", True)
    assert "compute capability 7.0" in lack_for_compiling((6, 1))[0]


def test_a_wrong_kernel_is_found(monkeypatch):
    trial, linear = TrialStep("tiny", 50, [20, 9, 9, 5]), torch.nn.functional.linear
    assert trial.on(CPU).holds
    assert trial.on(dataclasses.replace(CPU, precision="fp16")).holds

    def with_a_wrong_gradient(*arguments):
        result = linear(*arguments)
        return 1.01 * result - 0.01 * result.detach()

    monkeypatch.setattr(torch.nn.functional, "linear", with_a_wrong_gradient)
    agreement = trial.on(CPU)
    assert (agreement.holds, agreement.loss_error < 1e-5) == (False, True)
