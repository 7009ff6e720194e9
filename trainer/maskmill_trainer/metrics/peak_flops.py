"""The most arithmetic that a device can do."""

import re

from maskmill_trainer.distributed.gpus import Gpu
from maskmill_trainer.distributed.hardware import Hardware

# A whole card's dense 16-bit TFLOP/s and its multiprocessors, by a pattern for its name. The first match counts.
_CARDS = {
    "H100.*PCIe": (756, 114),
    "H[12]00.*NVL": (835, 132),
    "G?H[12]00": (989, 132),
    "B200": (2250, 148),
    "A100": (312, 108),
    "A30": (165, 56),
    "L40S": (362, 142),
    "L4": (121, 58),
    "V100": (125, 80),
    "T4": (65, 40),
}


def peak_tflops_of(gpu: Gpu) -> float | None:
    """Return a known GPU's 16-bit peak. A MIG slice gets the share of its card's multiprocessors that it has."""
    for pattern, (peak, multiprocessors) in _CARDS.items():
        if re.search(rf"\b{pattern}\b", gpu.name):
            return peak * gpu.multiprocessors / multiprocessors if "MIG" in gpu.name else peak
    return None


def peak_tflops(hardware: Hardware) -> float | None:
    known = hardware.is_cuda and hardware.precision != "fp32"
    return peak_tflops_of(Gpu.at(hardware.device.index)) if known else None
