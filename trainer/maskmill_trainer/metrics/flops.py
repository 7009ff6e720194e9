"""The arithmetic that a step needs, and the most that a device can do."""

import re

import torch

from maskmill.model_files.architecture import BertArchitecture, ModernArchitecture
from maskmill_trainer.data.batch import Batch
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


def training_flops(config: BertArchitecture | ModernArchitecture, batch: Batch) -> int:
    """Of the matrix products, forward and backward. Padding, rows that we skip and recomputing earn nothing."""
    products = (
        _modern_products(config, batch) if isinstance(config, ModernArchitecture) else _bert_products(config, batch)
    )
    return 6 * products  # A multiplication and an addition, once forward and twice backward.


def _modern_products(config: ModernArchitecture, batch: Batch) -> int:
    width, tokens = config.hidden_size, len(batch.input_ids)
    near_pairs = tokens + 2 * int(batch.positions.clamp(max=config.reach).sum())
    products = len(batch.masked_lm_ids) * width * (width + config.vocab_size)
    for number, is_local in enumerate(config.is_local, 1):
        is_last = number == config.num_hidden_layers
        rows, grouping = (len(batch.read_rows), batch.read_grouping) if is_last else (tokens, batch.grouping)
        queries, pairs = (tokens, near_pairs) if is_local else (rows, grouping.pairs)
        products += width * ((2 * tokens + queries + rows) * width + 3 * rows * config.intermediate_size + 2 * pairs)
    return products


def _bert_products(config: BertArchitecture, batch: Batch) -> int:
    width, narrow = config.hidden_size, config.embedding_width
    tokens, read, predictions = len(batch.input_ids), len(batch.read_rows), len(batch.masked_lm_ids)

    def layer(queries: int, pairs: int) -> int:
        return 2 * width * (tokens * width + queries * (width + config.intermediate_size) + pairs)

    products = (len(config.layer_order) - 1) * layer(tokens, batch.grouping.pairs)
    products += layer(read, batch.read_grouping.pairs)
    products += tokens * narrow * width * config.is_albert + predictions * narrow * (width + config.vocab_size)
    if batch.next_sentence_labels is not None:
        products += len(batch.first_rows) * width * (width + 2)
    return products
