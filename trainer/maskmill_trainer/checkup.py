"""The part of `doctor` that needs PyTorch: what training would use here and why, and whether a step is right."""

import dataclasses
from collections.abc import Iterator

import torch

from maskmill.errors import MaskmillError
from maskmill.model_files.architecture import named_architecture
from maskmill.phrases import Phrase, first_line
from maskmill.specs.training import DoctorSpec
from maskmill.system.findings import Finding
from maskmill.system.gpus import VISIBLE_GPUS, are_gpus_hidden
from maskmill.system.units import byte_size
from maskmill_trainer.distributed.gpus import Gpu, usable_gpus
from maskmill_trainer.distributed.hardware import Hardware, explain_failures
from maskmill_trainer.distributed.toolchain import lack_for_compiling
from maskmill_trainer.metrics.peak_flops import peak_tflops_of
from maskmill_trainer.models.kernel_choice import attention_kernel
from maskmill_trainer.trial_step import TrialStep

_MODELS = ("tiny", "modernbert-tiny")  # The default ones. Larger sizes have heads of the same width.
_VOCAB_SIZE = 300
_LENGTHS = [150, 41, 40, 40, 17, 9]  # The first is longer than ModernBERT's window.


def check_training(spec: DoctorSpec) -> Iterator[Finding]:
    """Yield the findings as they are made. Those that need a device are left out if it cannot be used."""
    build = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built without CUDA"
    yield Finding(
        "pytorch", f"{torch.__version__}, {build}", {"version": torch.__version__, "cuda": torch.version.cuda}
    )
    try:
        gpus = usable_gpus(spec.device)
        yield from map(_describe, range(len(gpus)), gpus)
        hardware = Hardware.choose(spec.device, spec.precision)
    except MaskmillError as error:
        yield Finding("device", error.cause, status="problem", fix=error.fix)
        return
    gpu = gpus[hardware.device.index] if gpus else None
    yield Finding("device", _why_device(spec, gpus), {"device": hardware.device.type, "processes": len(gpus) or 1})
    yield Finding("precision", _why_precision(spec, hardware, gpu), {"precision": hardware.precision})
    for model in _MODELS:
        config = named_architecture(model, _VOCAB_SIZE, max(_LENGTHS), pairs=False)
        has_flash = torch.backends.cuda.is_flash_attention_available()
        kernel = attention_kernel(config, hardware.precision, gpu.capability if gpu else None, has_flash)
        yield Finding(f"attention, {config.model_type}", str(kernel), {"method": kernel.method})
    yield (compiling := _compiling(spec, gpu))
    if compiling.status != "problem":
        yield from (_try_step(model, hardware, len(gpus), spec.compile) for model in _MODELS)


def _describe(index: int, gpu: Gpu) -> Finding:
    peak = peak_tflops_of(gpu)
    text = f"{gpu.name}, {byte_size(gpu.memory)}, compute capability {gpu.capability[0]}.{gpu.capability[1]}, "
    text += f"peak {peak:,.0f} TFLOP/s in 16 bits" if peak else Phrase("peak unknown: {peak_tflops} gives it")
    return Finding(f"gpu {index}", text, {**dataclasses.asdict(gpu), "peak_tflops": peak})


def _why_device(spec: DoctorSpec, gpus: list[Gpu]) -> str:
    if gpus:
        return "cuda" if len(gpus) == 1 else f"cuda, with a process for each of the {len(gpus)} GPUs"
    if spec.device == "cpu":
        return "cpu, as asked"
    return f"cpu, as {VISIBLE_GPUS} hides all GPUs" if are_gpus_hidden() else "cpu, as there is no NVIDIA GPU"


def _why_precision(spec: DoctorSpec, hardware: Hardware, gpu: Gpu | None) -> str:
    reasons = {
        "bf16": "the hardware has it",
        "fp16": "this GPU has no bf16; the loss is scaled",
        "fp32": "this GPU has no tensor cores" if gpu else "this CPU would only emulate bf16",
    }
    return f"{hardware.precision}, as {reasons[hardware.precision] if spec.precision == 'auto' else 'asked'}"


def _compiling(spec: DoctorSpec, gpu: Gpu | None) -> Finding:
    if lack := lack_for_compiling(gpu.capability if gpu else None):
        text, facts = f"cannot work, as {lack[0]}.", {"has_tools": False}
        return Finding("compiling", text, facts, "problem" if spec.compile else "note", lack[1])
    trial = "the steps below use them" if spec.compile else Phrase("{compile} tries them")
    return Finding("compiling", f"its tools are installed, and {trial}", {"has_tools": True})


def _try_step(model: str, hardware: Hardware, gpus: int, compile: bool) -> Finding:
    """Compare a step on each GPU, or on the CPU, with the CPU's in float32. Report the first that fails."""
    topic, trial = f"step, {model}", TrialStep(model, _VOCAB_SIZE, _LENGTHS)
    for device in [torch.device("cuda", index) for index in range(gpus)] or [hardware.device]:
        try:
            with (
                explain_failures("Free the device: `nvidia-smi` lists what uses it."),
                torch.cuda.device(device.index if gpus else -1),
            ):
                agreement = trial.on(dataclasses.replace(hardware, device=device), compile)
        except MaskmillError as error:
            return Finding(topic, f"On {device}: {error.cause}", status="problem", fix=error.fix)
        except RuntimeError as error:
            fix = "Check the driver with `nvidia-smi`, and install PyTorch again."
            return Finding(topic, f"fails on {device}: {first_line(error)}.", status="problem", fix=fix)
        if not agreement.holds:
            text = f"on {device} differs from the CPU's in fp32: {agreement}."
            fix = Phrase("Try {precision}. If that differs too, do not train on this device.", precision="fp32")
            return Finding(topic, text, dataclasses.asdict(agreement), "problem", fix)
    text = f"agrees with the CPU's in fp32: the gradient is off by {agreement.gradient_error:.1e} of its size"
    return Finding(topic, text, dataclasses.asdict(agreement))
