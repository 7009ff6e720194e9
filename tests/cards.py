"""Simulated machines with GPUs. PyTorch's answers and the system's are replaced, and nothing computes on them."""

import warnings
from types import SimpleNamespace

import torch

# Name, compute capability and multiprocessors.
CARDS = {
    "K80": ("Tesla K80", (3, 7), 13),
    "GTX 1080": ("NVIDIA GeForce GTX 1080", (6, 1), 20),
    "V100": ("Tesla V100-SXM2-16GB", (7, 0), 80),
    "T4": ("Tesla T4", (7, 5), 40),
    "A100": ("NVIDIA A100-SXM4-80GB", (8, 0), 108),
    "A100 1g": ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", (8, 0), 14),
    "A100 3g": ("NVIDIA A100 80GB PCIe MIG 3g.40gb", (8, 0), 42),
    "L4": ("NVIDIA L4", (8, 9), 58),
    "RTX 4090": ("NVIDIA GeForce RTX 4090", (8, 9), 128),
    "H100": ("NVIDIA H100 80GB HBM3", (9, 0), 132),
    "H100 PCIe": ("NVIDIA H100 PCIe", (9, 0), 114),
    "H100 1g": ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", (9, 0), 16),
    "B200": ("NVIDIA B200", (10, 0), 148),
    "future": ("NVIDIA Z1", (13, 0), 200),
}
# The kernels in PyTorch's builds, by their version of CUDA.
BUILDS = {
    None: "",
    "12.6": "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90",
    "13.0": "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120",
}


def install_smi(monkeypatch, folder, script):
    """Put a stand-in for nvidia-smi first on the path. Child processes see it too."""
    (program := folder / "bin/nvidia-smi").parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def simulate(monkeypatch, folder, *cards, cuda="13.0", found=True, warning=None):
    """Be a machine with these cards. Unless `found`, PyTorch finds none of them, and gives `warning` as its reason."""

    def is_available():
        if warning:
            warnings.warn(warning, stacklevel=1)
        return bool(cards and cuda and found and not warning)

    def properties(index):
        name, (major, minor), count = CARDS[cards[index]]
        return SimpleNamespace(name=name, major=major, minor=minor, multi_processor_count=count, total_memory=16 << 30)

    install_smi(monkeypatch, folder, "\n".join(f"echo '{CARDS[card][0]}, 535.104.05'" for card in cards) or "exit 6")
    monkeypatch.setattr("maskmill.system.gpus._ROOT", folder)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    answers = {
        "is_available": is_available,
        "device_count": lambda: len(cards),
        "current_device": lambda: 0,
        "set_device": lambda index: None,
        "get_device_properties": properties,
        "get_arch_list": BUILDS[cuda].split,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
