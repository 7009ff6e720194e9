"""The most arithmetic that a device can do."""

import re

import torch

from maskmill_trainer.distributed.hardware import Hardware

# Dense 16-bit TFLOP/s, by a pattern for the device's name. The first match counts.
_PEAKS = {
    "H100.*PCIe": 756,
    "H[12]00.*NVL": 835,
    "G?H[12]00": 989,
    "B200": 2250,
    "A100": 312,
    "L40S": 362,
    "L4": 121,
    "V100": 125,
    "T4": 65,
}


def peak_tflops_of(name: str) -> float | None:
    return next((peak for pattern, peak in _PEAKS.items() if re.search(rf"\b{pattern}\b", name)), None)


def peak_tflops(hardware: Hardware) -> float | None:
    known = hardware.is_cuda and hardware.precision != "fp32"
    return peak_tflops_of(torch.cuda.get_device_name(hardware.device)) if known else None
