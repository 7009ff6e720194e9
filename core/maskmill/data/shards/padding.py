"""Examples to and from Google's matrices, which are padded with zeros to fixed widths."""

import numpy as np

from maskmill.data.examples import Examples, for_column
from maskmill.data.manifest import Layout
from maskmill.numeric.arrays import Array, offsets_of

# Padding needs two more features. Each is 1 where the column that it maps to has a real value, and 0 on padding.
REAL_PLACES = {"input_mask": "input_ids", "masked_lm_weights": "masked_lm_ids"}


class RowError(ValueError):
    """A fault in one row of a block."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(f"record {row} {cause}")
        self.row, self.cause = row, cause


def width_of(layout: Layout, name: str) -> int:
    """Return how many values a feature has in a padded row."""
    return for_column(REAL_PLACES.get(name, name), layout.max_seq_length, layout.max_predictions, 1)


def without_padding(padded: dict[str, Array]) -> Examples:
    """Return the examples that matrices [rows, width] hold. Removes the two marks of padding from `padded`."""
    real = padded.pop("input_mask") != 0
    if len(gaps := np.flatnonzero((real[:, 1:] > real[:, :-1]).any(axis=1))):
        raise RowError(int(gaps[0]), "has padding before its end")
    predicted = padded.pop("masked_lm_weights") != 0 if "masked_lm_weights" in padded else None
    columns = {}
    for name, values in padded.items():
        kept = for_column(name, real, predicted, None)
        columns[name] = values.flatten() if kept is None else values[kept]
    mask_offsets = None if predicted is None else offsets_of(predicted.sum(axis=1))
    return Examples.of_columns(offsets_of(real.sum(axis=1)), mask_offsets, columns)


def with_padding(examples: Examples, layout: Layout) -> dict[str, Array]:
    """Return a matrix [rows, width] for each feature. All are int32, except for the float32 weights."""
    padded = {}
    for name in (*examples.columns, *REAL_PLACES):
        counts = np.diff(examples.offsets(REAL_PLACES.get(name, name)))
        real = np.arange(width_of(layout, name)) < counts[:, None]
        padded[name] = np.zeros(real.shape, np.float32 if name == "masked_lm_weights" else np.int32)
        padded[name][real] = examples.columns.get(name, 1)
    return padded
