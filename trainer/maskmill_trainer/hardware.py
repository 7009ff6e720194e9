"""Choosing the device and the precision."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from maskmill.errors import InputError, MaskmillError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    @staticmethod
    def choose(device: str, precision: str) -> "Hardware":
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda: PyTorch finds no CUDA device. Check the driver and the PyTorch build.")
        cuda = device != "cpu" and torch.cuda.is_available()
        bf16 = precision == "bf16" or (precision == "auto" and _has_native_bf16(cuda))
        return Hardware(torch.device("cuda" if cuda else "cpu"), bf16)

    def __str__(self) -> str:
        return f"{self.device.type} in {'bf16' if self.bf16 else 'fp32'}"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)


def _has_native_bf16(cuda: bool) -> bool:
    """Emulated bf16 is slower than float32."""
    if cuda:
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("amx_bf16") or capabilities.get("avx512_bf16"))


@contextlib.contextmanager
def explain_out_of_memory(flag: str, size: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise MaskmillError(f"Out of memory with {size} examples at once. Lower {flag}.") from None
        raise
