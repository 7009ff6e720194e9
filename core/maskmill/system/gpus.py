"""The NVIDIA GPUs that this process has been given, as the system sees them. PyTorch may be unable to use them."""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from maskmill.phrases import Phrase

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
CPU_INSTEAD = Phrase("To use the CPU instead, pass {device}.", device="cpu")
_NONE_VISIBLE = ("", "-1", "NoDevFiles")  # The last is Slurm's, for a job that asked for no GPU.
_ROOT = Path("/")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


class InstalledGpus(NamedTuple):
    """What the system says of its GPUs."""

    names: list[str]
    driver: str | None = None  # Its version, if nvidia-smi answers.
    has_driver: bool = True


def are_gpus_hidden() -> bool:
    """Return whether the environment says that no GPU is to be used."""
    return os.environ.get(VISIBLE_GPUS, "all").strip() in _NONE_VISIBLE


def installed_gpus() -> InstalledGpus | None:
    """Return the GPUs, or None if there are none or they are hidden.

    A container or a Slurm job may see traces of its host's GPUs. Those do not count unless it may open them.
    """
    if are_gpus_hidden():
        return None
    if listed := _listed_by_driver():
        return listed
    if files := [path for path in sorted(_ROOT.glob("dev/nvidia[0-9]*")) if os.access(path, os.R_OK | os.W_OK)]:
        return InstalledGpus([f"/dev/{path.name}" for path in files])
    if cards := [card for card in sorted(_ROOT.glob("sys/bus/pci/devices/*")) if _lacks_its_driver(card)]:
        return InstalledGpus([f"PCI device {card.name}" for card in cards], has_driver=False)
    return None


def _listed_by_driver() -> InstalledGpus | None:
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        listing = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout
        if rows := [line.rsplit(", ", 1) for line in listing.splitlines() if ", " in line]:
            return InstalledGpus([name for name, _ in rows], driver=rows[0][1])
    return None


def _lacks_its_driver(card: Path) -> bool:
    """Return whether a PCI device is an NVIDIA GPU with no driver, or with Linux's own, which has no CUDA."""
    with contextlib.suppress(OSError):
        if (card / "vendor").read_text().strip() == _NVIDIA and (card / "class").read_text()[:4] == _DISPLAY_CLASS:
            return not (card / "driver").exists() or (card / "driver").resolve().name == "nouveau"
    return False
