"""The GPUs that PyTorch can use. One that is there and unusable is an error, never a quiet fall to the CPU."""

import os
import re
import warnings
from dataclasses import dataclass

import torch

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.system.gpus import CPU_INSTEAD, VISIBLE_GPUS, InstalledGpus, are_gpus_hidden, installed_gpus

_BUILDS = "https://pytorch.org/get-started/locally"
# Of PyTorch's builds, that for CUDA 12.6 has kernels for the oldest cards: from 5.0, where later ones start at 7.5.
_OLDEST_CAPABILITY = (5, 0)


@dataclass(frozen=True)
class Gpu:
    """A card, or a MIG slice of one."""

    name: str
    capability: tuple[int, int]
    multiprocessors: int
    memory: int  # In bytes.

    @staticmethod
    def at(index: int) -> "Gpu":
        """Describe the GPU with this index. Asking takes none of its memory."""
        card = torch.cuda.get_device_properties(index)
        return Gpu(card.name, (card.major, card.minor), card.multi_processor_count, card.total_memory)

    @property
    def has_bf16(self) -> bool:
        return self.capability >= (8, 0)

    @property
    def best_precision(self) -> str:
        """The fastest one. Before Volta's tensor cores, fp16 was seldom faster than fp32 and often far slower."""
        if self.has_bf16:
            return "bf16"
        return "fp16" if self.capability >= (7, 0) else "fp32"


def usable_gpus(device: str = "auto", cpu_instead: str = CPU_INSTEAD) -> list[Gpu]:
    """Return the GPUs that the setting `device` allows, or raise InputError if there is one that cannot be used.

    `cpu_instead` ends such an error's fix, and says how to ask for the CPU.
    """
    if device == "cpu":
        return []
    with warnings.catch_warnings(record=True, action="always") as caught:  # PyTorch gives its reason as a warning.
        gpus = [Gpu.at(index) for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    fault = None
    if gpus:
        fault = _lack_of_kernels(gpus)
    elif installed := installed_gpus():
        fault = _why_unusable(installed, " ".join(str(warning.message) for warning in caught))
    elif device == "cuda":
        reason, fix = "this machine has no NVIDIA GPU", "Use one that has."
        if are_gpus_hidden():
            reason, fix = f"{VISIBLE_GPUS} hides all GPUs", "Unset it."
        fault = Phrase("{device}: PyTorch finds no CUDA device, as {}.", reason, device=device), fix
    if fault:
        raise InputError(fault[0], Phrase("{} {}", fault[1], cpu_instead))
    return gpus


def _why_unusable(installed: InstalledGpus, warning: str) -> tuple[str, str]:
    """Return the cause and the fix for GPUs that the system has and PyTorch does not find."""
    start = f"This machine has a GPU ({installed.names[0]}), but"
    if not installed.has_driver:
        return f"{start} NVIDIA's driver is not loaded.", "Install it, and restart the machine."
    if not torch.version.cuda:
        return f"{start} PyTorch {torch.__version__} is built without CUDA.", f"Install a CUDA build: see {_BUILDS}."
    if found := re.search(r"too old \(found version (\d+)\)", warning):
        major, minor = divmod(int(found[1]) // 10, 100)
        driver = f"driver {installed.driver}" if installed.driver else "driver"
        return (
            f"{start} its {driver} is too old: it runs CUDA {major}.{minor}, and PyTorch {torch.__version__} needs "
            f"CUDA {torch.version.cuda}.",
            f"Update the driver, or install a PyTorch that is built for CUDA {major}: see {_BUILDS}.",
        )
    if not warning and VISIBLE_GPUS in os.environ:
        return (
            f"{start} {VISIBLE_GPUS} is {os.environ[VISIBLE_GPUS]}, which names none of the {len(installed.names)}.",
            "Give numbers from 0 or the UUIDs of `nvidia-smi -L`, or unset it.",
        )
    reason = warning.partition(" (Triggered internally")[0].rstrip(".") or "it finds no device"
    return (
        f"{start} PyTorch cannot start CUDA: {reason}.",
        "Check that `nvidia-smi` works. After an update of the driver, restart the machine.",
    )


def _lack_of_kernels(gpus: list[Gpu]) -> tuple[str, str] | None:
    """Return the cause and the fix if this build of PyTorch has no code that one of the GPUs can run."""
    built = [
        (kind, divmod(int(number), 10))
        for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    ]

    def can_run(gpu: Gpu) -> bool:
        """Machine code runs on later cards of its own generation. The driver compiles PTX for any later card."""
        return any(
            oldest <= gpu.capability and (kind == "compute" or oldest[0] == gpu.capability[0])
            for kind, oldest in built
        )

    if not built or not (gpu := next((gpu for gpu in gpus if not can_run(gpu)), None)):  # ROCm lists none of these.
        return None
    capabilities = sorted({capability for _, capability in built})
    if gpu.capability < _OLDEST_CAPABILITY:
        fix = "No build of this PyTorch runs so old a card."
    else:
        cuda = "CUDA 12.6" if gpu.capability < capabilities[0] else "a later CUDA"
        fix = f"Install the PyTorch that is built for {cuda}: see {_BUILDS}."
    if any(map(can_run, gpus)):
        fix += f" Or name only the other GPUs in {VISIBLE_GPUS}."
    listed = ", ".join("{}.{}".format(*capability) for capability in capabilities)
    return (
        f"PyTorch {torch.__version__} has no kernels for GPU {gpus.index(gpu)} ({gpu.name}), whose compute capability "
        f"is {gpu.capability[0]}.{gpu.capability[1]}. It is built for {listed}.",
        fix,
    )
