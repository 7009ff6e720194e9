"""Which attention kernel a model gets on a device, and why. Nothing here asks the device."""

from typing import Literal, NamedTuple

from maskmill.model_files.architecture import Architecture
from maskmill.model_files.architecture.modernbert import ModernArchitecture

# grouped: each run of documents of one length is one call. On the CPU a call is cheap and padding is not.
# padded: documents of about one length are padded into one call. On a GPU a little padding is cheaper than a call.
# flash: FlashAttention's variable-length kernel, which takes all documents in one call without padding.
Method = Literal["grouped", "padded", "flash"]
Capability = tuple[int, int]  # A GPU's compute capability, such as (9, 0).

_FIRST_WITH_FLASH = (8, 0)
_WIDEST_HEAD = 192  # The kernel takes up to 256, but consumer cards lack the shared memory for its backward pass.


class AttentionKernel(NamedTuple):
    method: Method
    name: str
    reason: str  # A clause.

    def __str__(self) -> str:
        return f"{self.name}, as {self.reason}"


def attention_kernel(
    config: Architecture | None, precision: str, capability: Capability | None, has_flash: bool = True
) -> AttentionKernel:
    """Return the kernel for a model in "fp32", "bf16" or "fp16". Dropout has no part in it, as all kernels have that.

    Without a `config`, the answer is for heads of the usual width. `capability` is None for the CPU, and `has_flash`
    says whether PyTorch was built with FlashAttention.
    """
    if capability is None:
        return AttentionKernel("grouped", "PyTorch's attention on documents of equal length", "the CPU pads nothing")
    if obstacle := _obstacle_to_flash(config, precision, capability, has_flash):
        return AttentionKernel("padded", "PyTorch's attention on padded documents of similar length", obstacle)
    name = "variable-length FlashAttention"
    if isinstance(config, ModernArchitecture) and any(config.is_local):
        name += " with a window in the local layers"
    return AttentionKernel("flash", name, f"compute capability {capability[0]}.{capability[1]} has it in {precision}")


def flash_takes_heads_of(config: Architecture) -> bool:
    width = config.hidden_size // config.num_attention_heads
    return width % 8 == 0 and width <= _WIDEST_HEAD


def _obstacle_to_flash(
    config: Architecture | None, precision: str, capability: Capability, has_flash: bool
) -> str | None:
    if capability < _FIRST_WITH_FLASH:
        return f"FlashAttention needs compute capability 8.0, and this GPU has {capability[0]}.{capability[1]}"
    if not has_flash:
        return "this build of PyTorch has no FlashAttention"
    if precision == "fp32":
        return "FlashAttention needs bf16 or fp16"
    if config and config.biases_attention:
        return f"FlashAttention takes no bias, which {config.model_type} has"
    if config and not flash_takes_heads_of(config):
        width = config.hidden_size // config.num_attention_heads
        return f"FlashAttention needs heads whose width is a multiple of 8 up to {_WIDEST_HEAD}, and not {width}"
    return None
