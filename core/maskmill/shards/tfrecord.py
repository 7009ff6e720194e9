"""TFRecord shards with Google's fixed-length features, and a side index of where each block starts."""

from collections.abc import Iterable, Sequence

import numpy as np

from maskmill.arrays import Array, offsets_of
from maskmill.examples import MASK_COLUMNS, TOKEN_COLUMNS, Examples
from maskmill.manifest import INDEX_FOLDER, Layout
from maskmill.shards.example_proto import Feature, decode, encode
from maskmill.storage import Folder

# Padding needs two more features, each of which tells the real places of a column.
_REAL_PLACES = {"input_mask": "input_ids", "masked_lm_weights": "masked_lm_ids"}


def features(columns: Sequence[str]) -> list[str]:
    return [*columns, *(name for name, column in _REAL_PLACES.items() if column in columns)]


def index_path(path: str) -> str:
    """Not beside the shard, where a user's `train/*` would hand it to a TFRecord reader."""
    return f"{INDEX_FOLDER}/{path}.offsets"


def _width(layout: Layout, name: str) -> int:
    column = _REAL_PLACES.get(name, name)
    return (
        layout.max_seq_length if column in TOKEN_COLUMNS else layout.max_predictions if column in MASK_COLUMNS else 1
    )


def write(folder: Folder, path: str, layout: Layout, vocab_size: int, blocks: Iterable[Examples]) -> None:
    block_offsets = [0]
    with folder.writer(path) as file:
        for block in blocks:
            records = encode(
                [
                    Feature(
                        name,
                        _width(layout, name),
                        block.offsets(_REAL_PLACES.get(name, name)),
                        block.columns.get(name),
                        is_float=name == "masked_lm_weights",
                    )
                    for name in layout.features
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
    return _without_padding(decode(data, {name: _width(layout, name) for name in layout.features}, layout.block_rows))


def _without_padding(padded: dict[str, Array]) -> Examples:
    real = padded.pop("input_mask") != 0
    predicted = padded.pop("masked_lm_weights") != 0 if "masked_lm_weights" in padded else None
    columns = {
        name: values[real]
        if name in TOKEN_COLUMNS
        else values[predicted]
        if name in MASK_COLUMNS
        else values.flatten()
        for name, values in padded.items()
    }
    mask_offsets = None if predicted is None else offsets_of(predicted.sum(axis=1))
    return Examples.of_columns(offsets_of(real.sum(axis=1)), mask_offsets, columns)
