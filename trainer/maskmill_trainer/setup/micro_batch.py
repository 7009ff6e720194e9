"""Finding how many examples a device can take at once."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from maskmill.data.examples import Examples
from maskmill.data.manifest import Layout
from maskmill.system.machine import usable_memory
from maskmill_trainer.distributed.hardware import Hardware, is_out_of_memory
from maskmill_trainer.objectives.model import Model
from maskmill_trainer.objectives.sums import Totals

# More tokens at once than these would take memory and gain no speed.
_MOST_TOKENS = {"cpu": 16_384, "cuda": 131_072}
_GPU_HEADROOM = 0.1  # For fragmentation and NCCL's buffers.


def find_micro_batch_size(
    model: Model, layout: Layout, hardware: Hardware, share: int, neighbours: int, at_most: int | None = None
) -> int:
    """Return the most examples of this layout that fit the device at once.

    `share` is the most that a process has in a step, and `neighbours` the number of processes on this machine.
    """
    most = min(share, at_most or max(1, _MOST_TOKENS[hardware.device.type] // layout.max_seq_length))
    if hardware.is_cuda:
        return largest_that_fits(share, most, lambda size: runs_on_gpu(model, layout, hardware, size))
    # The system kills a process that takes too much main memory, so there it is worked out and not tried.
    room, (fixed, each) = usable_memory() // neighbours, step_bytes(model, layout, hardware)
    return largest_that_fits(share, most, lambda size: fixed + size * each <= room)


def step_bytes(model: Model, layout: Layout, hardware: Hardware) -> tuple[int, int]:
    """Estimate what a step needs besides the weights and the optimizer's state: in any case, and for each example."""
    # The gradients, and as much for the update. The backward pass needs about as much again as it has kept.
    return 2 * _weight_bytes(model), 2 * activation_bytes(model, layout, hardware)


def largest_that_fits(share: int, most: int, fits: Callable[[int], bool]) -> int:
    """Try ever smaller sizes from `most` down. Each splits `share` evenly, so that no micro-batch is a stub."""
    size = most
    while size > 1 and not fits(size := math.ceil(share / math.ceil(share / size))):
        size = size * 3 // 4
    return max(1, size)


def runs_on_gpu(model: Model, layout: Layout, hardware: Hardware, size: int) -> bool:
    try:
        # Later micro-batches also hold the gradients so far, and LAMB's update needs as much again.
        spare = 2 * _weight_bytes(model) + int(_GPU_HEADROOM * torch.cuda.mem_get_info(hardware.device)[1])
        ballast = torch.empty(spare, dtype=torch.uint8, device=hardware.device)
        torch.autograd.backward(trial_loss(model, layout, hardware, size))
        del ballast
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return False
    else:
        return True
    finally:
        model.zero_grad()
        torch.cuda.empty_cache()


def activation_bytes(model: Model, layout: Layout, hardware: Hardware) -> int:
    """Return the bytes that the backward pass keeps for each further example of the largest kind."""

    def kept_for(size: int) -> int:
        storages: dict[int, Tensor] = {}

        def keep(tensor: Tensor) -> None:
            storages[tensor.untyped_storage().data_ptr()] = tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: torch.empty(0)):
            trial_loss(model, layout, hardware, size)
        return sum(tensor.untyped_storage().nbytes() for tensor in storages.values())

    return kept_for(2) - kept_for(1)


def _weight_bytes(model: Model) -> int:
    return sum(weight.nbytes for weight in model.parameters())


def trial_loss(model: Model, layout: Layout, hardware: Hardware, size: int) -> Tensor:
    """Return the loss of a made-up micro-batch of the largest kind."""
    losses = Totals(model, hardware).add(model.batch_of(_largest_examples(layout, size), hardware.attention))
    return torch.stack(list(losses.values())).sum()


def _largest_examples(layout: Layout, size: int) -> Examples:
    """Return full rows with all their predictions. The last is a token short, since padding takes memory too."""
    length = layout.max_seq_length
    # Spans and packed rows have no cap to speak of, but a whole micro-batch is never masked at twice their rate.
    predictions = min(layout.max_predictions, length - 1)
    if layout.masking.span or layout.is_packed:
        predictions = min(predictions, math.ceil(2 * layout.masking.probability * length))
    offsets = np.minimum(np.arange(size + 1) * length, size * length - 1)
    return Examples(
        token_offsets=offsets,
        input_ids=np.zeros(offsets[-1], np.int32),
        mask_offsets=np.arange(size + 1) * predictions,
        masked_lm_positions=np.tile(np.arange(predictions, dtype=np.int32), size),
        masked_lm_ids=np.zeros(size * predictions, np.int32),
        next_sentence_labels=np.zeros(size, np.int32),
    )
