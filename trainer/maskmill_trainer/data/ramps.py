"""Examples that grow longer in the course of a run. As their number stays, a step's tokens grow too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.data.examples import Examples, for_column
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of, positions_of
from maskmill.runs.state import RunSettings


@dataclass(frozen=True)
class Ramps:
    """Its fields are the settings of the same names."""

    steps: int = 1
    start_length: int | None = None

    @staticmethod
    def of(settings: RunSettings) -> "Ramps":
        return Ramps(settings.steps, settings.start_length)

    def length(self, step: int, whole: int) -> int:
        """Return the most tokens in a document at this step, for data whose examples have up to `whole`."""
        start = min(whole, self.start_length or whole)
        return min(whole, start + (whole - start) * 2 * step // self.steps)

    def mean_share(self, whole: int, first_step: int = 0) -> float:
        """Return the share of an example that the steps from `first_step` on see, on average."""
        steps = np.linspace(first_step, self.steps, 50).astype(int).tolist()
        return sum(self.length(step, whole) for step in steps) / len(steps) / whole


def cropped(examples: Examples, length: int, keys: Array) -> Examples:
    """Cut each longer document to a stretch at a random place, between its own first and last token.

    The examples are not masked yet, and `keys` has one uint64 for each.
    """
    documents = examples.documents()
    firsts = np.searchsorted(documents.token_offsets, examples.token_offsets)
    lengths, starts = np.minimum(documents.lengths, length), documents.token_offsets[:-1]
    own_keys = draws.keys(draws.stream("crops"), keys.repeat(np.diff(firsts)) + positions_of(firsts).astype(np.uint64))
    skipped = (own_keys % (documents.lengths - lengths + 1).astype(np.uint64)).astype(np.int64)

    offsets = offsets_of(lengths)
    kept = positions_of(offsets) + (starts + skipped).repeat(lengths)
    kept[offsets[:-1]], kept[offsets[1:] - 1] = starts, documents.token_offsets[1:] - 1
    whole: Any = slice(None)
    columns = {name: values[for_column(name, kept, whole, whole)] for name, values in examples.columns.items()}
    if "position_ids" in columns:
        columns["position_ids"] = positions_of(offsets).astype(np.int32)
    return Examples(token_offsets=offsets[firsts], mask_offsets=examples.mask_offsets, **columns)
