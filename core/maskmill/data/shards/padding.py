"""Examples to and from Google's matrices, which are padded with zeros to fixed widths."""

import numpy as np

from maskmill.data.examples import MASK_COLUMNS, TOKEN_COLUMNS, Examples
from maskmill.data.manifest import Layout
from maskmill.numeric.arrays import Array, offsets_of

# Padding needs two more features, each of which tells the real places of a column.
REAL_PLACES = {"input_mask": "input_ids", "masked_lm_weights": "masked_lm_ids"}


class RowError(ValueError):
    """A fault in one row of a block."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(f"record {row} {cause}")
        self.row, self.cause = row, cause


def width_of(layout: Layout, name: str) -> int:
    column = REAL_PLACES.get(name, name)
    return (
        layout.max_seq_length if column in TOKEN_COLUMNS else layout.max_predictions if column in MASK_COLUMNS else 1
    )


def without_padding(padded: dict[str, Array]) -> Examples:
    real = padded.pop("input_mask") != 0
    if len(gaps := np.flatnonzero((real[:, 1:] > real[:, :-1]).any(axis=1))):
        raise RowError(int(gaps[0]), "has padding before its end")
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


def with_padding(examples: Examples, layout: Layout) -> dict[str, Array]:
    """int32, but for the weights."""
    padded = {}
    for name in (*examples.columns, *REAL_PLACES):
        counts = np.diff(examples.offsets(REAL_PLACES.get(name, name)))
        real = np.arange(width_of(layout, name)) < counts[:, None]
        padded[name] = np.zeros(real.shape, np.float32 if name == "masked_lm_weights" else np.int32)
        padded[name][real] = examples.columns.get(name, 1)
    return padded
