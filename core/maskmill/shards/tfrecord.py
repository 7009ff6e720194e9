"""TFRecord shards with Google's seven fixed-length features, and a side index of where each block starts."""

from collections.abc import Iterable

import numpy as np

from maskmill.arrays import Array, offsets_of
from maskmill.examples import Examples
from maskmill.manifest import INDEX_FOLDER, Layout
from maskmill.shards.example_proto import Feature, decode, encode
from maskmill.storage import Folder

FEATURES = [
    "input_ids",
    "input_mask",
    "segment_ids",
    "masked_lm_positions",
    "masked_lm_ids",
    "masked_lm_weights",
    "next_sentence_labels",
]


def index_path(path: str) -> str:
    """Not beside the shard, where a user's `train/*` would hand it to a TFRecord reader."""
    return f"{INDEX_FOLDER}/{path}.offsets"


def write(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> None:
    length, predictions = layout.max_seq_length, layout.max_predictions
    block_offsets = [0]
    with folder.writer(path) as file:
        for block in blocks:
            tokens, masks = block.token_offsets, block.mask_offsets
            records = encode(
                [
                    Feature("input_ids", length, tokens, block.input_ids),
                    Feature("input_mask", length, tokens),
                    Feature("segment_ids", length, tokens, block.segment_ids),
                    Feature("masked_lm_positions", predictions, masks, block.masked_lm_positions),
                    Feature("masked_lm_ids", predictions, masks, block.masked_lm_ids),
                    Feature("masked_lm_weights", predictions, masks, is_float=True),
                    Feature("next_sentence_labels", 1, np.arange(len(block) + 1), block.next_sentence_labels),
                ]
            )
            block_offsets.append(block_offsets[-1] + file.write(records.data))
    folder.put(index_path(path), np.array(block_offsets, "<u8").tobytes())


def read_block(folder: Folder, path: str, layout: Layout, block: int) -> Examples:
    size, index = folder.size(path), folder.read(index_path(path))
    bounds = np.frombuffer(index, "<u8", len(index) // 8)[block : block + 2].tolist()
    if len(bounds) != 2 or not bounds[0] <= bounds[1] <= size:
        raise ValueError(f"it is shorter than {index_path(path)} says, or that index is damaged")
    with folder.open(path) as file:
        file.seek(bounds[0])
        data = file.read(bounds[1] - bounds[0])
    widths = [layout.max_seq_length] * 3 + [layout.max_predictions] * 3 + [1]
    return _without_padding(decode(data, dict(zip(FEATURES, widths, strict=True)), layout.block_rows))


def _without_padding(features: dict[str, Array]) -> Examples:
    real, predicted = features["input_mask"] != 0, features["masked_lm_weights"] != 0
    return Examples(
        token_offsets=offsets_of(real.sum(axis=1)),
        input_ids=features["input_ids"][real],
        segment_ids=features["segment_ids"][real],
        mask_offsets=offsets_of(predicted.sum(axis=1)),
        masked_lm_positions=features["masked_lm_positions"][predicted],
        masked_lm_ids=features["masked_lm_ids"][predicted],
        next_sentence_labels=features["next_sentence_labels"][:, 0].copy(),
    )
