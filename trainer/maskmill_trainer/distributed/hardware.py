"""Choosing the device and the precision."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from maskmill.errors import InputError, MaskmillError
from maskmill.phrases import Phrase, first_line
from maskmill_trainer.distributed.gpus import Gpu, usable_gpus
from maskmill_trainer.models.kernel_choice import Method, attention_kernel

CPU_KERNEL_LIMITS = ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY")
_TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def gpu_count(device: str) -> int:
    """Return how many GPUs the setting `device` allows. Asking takes no memory on any of them."""
    return len(usable_gpus(device))


@dataclass(frozen=True)
class Hardware:
    """One process's device, and how it computes there."""

    device: torch.device
    precision: str
    attention: Method = "grouped"

    @staticmethod
    def choose(device: str, precision: str) -> "Hardware":
        """Resolve the two settings. Of several processes on a machine, each takes the GPU of its local rank."""
        if not (gpus := gpu_count(device)):
            _keep_few_cpu_kernels()
            return Hardware(torch.device("cpu"), _best_cpu_precision() if precision == "auto" else precision)
        index = int(os.environ["LOCAL_RANK"]) if "LOCAL_RANK" in os.environ else torch.cuda.current_device()
        if index >= gpus:
            raise InputError(f"This machine has more processes than its {gpus} GPUs.", "Start one for each GPU.")
        torch.cuda.set_device(index)
        gpu = Gpu.at(index)
        if precision == "bf16" and not gpu.has_bf16:
            raise InputError(f"{gpu.name} has no bf16.", Phrase("Use {precision}.", precision=gpu.best_precision))
        precision = gpu.best_precision if precision == "auto" else precision
        kernel = attention_kernel(None, precision, gpu.capability, torch.backends.cuda.is_flash_attention_available())
        return Hardware(torch.device("cuda", index), precision, kernel.method)

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> contextlib.AbstractContextManager[object]:
        if self.precision == "fp32":
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, _TYPES[self.precision])


def _keep_few_cpu_kernels() -> None:
    """Shrink the caches of CPU kernels, of which PyTorch and oneDNN each keep 1,024, one for each shape.

    Unpadded batches seldom repeat a shape, so those would double the memory. Both libraries read the limit at their
    first kernel. With 16, a step's own kernels do not fit, and it takes a third longer.
    """
    for name in CPU_KERNEL_LIMITS:
        os.environ.setdefault(name, "64")


def _best_cpu_precision() -> str:
    """Return bf16 only where that is native, as emulated bf16 is slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return "bf16" if capabilities.get("amx_bf16") or capabilities.get("avx512_bf16") else "fp32"


def is_out_of_memory(error: RuntimeError) -> bool:
    signs = ("can't allocate memory", "out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


@contextlib.contextmanager
def explain_failures(memory_fix: str) -> Iterator[None]:
    """Restate the failures of PyTorch that a user can mend."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise MaskmillError("Out of memory.", memory_fix) from None
        if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
            raise MaskmillError(
                f"torch.compile failed: {first_line(error)}.", Phrase("Mend that, or use {compile}.", compile=False)
            ) from None
        raise
