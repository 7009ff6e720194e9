"""A run of examples as flat arrays, without padding."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from maskmill.numeric.arrays import Array, lengths_of, offsets_of, positions_of, select_rows
from maskmill.numeric.gathering import gather_column, gather_offsets

# The columns that have a value for each token, and for each prediction. Any other has one for each row.
TOKEN_COLUMNS = ("input_ids", "segment_ids", "token_boundary", "position_ids", "soft_masked")
MASK_COLUMNS = ("masked_lm_positions", "masked_lm_ids")
_PREDICTION_COLUMNS = (*MASK_COLUMNS, "loss_weights")
COLUMNS = (*TOKEN_COLUMNS, *_PREDICTION_COLUMNS, "next_sentence_labels")
_Choice = TypeVar("_Choice")


def for_column(name: str, tokens: _Choice, predictions: _Choice, rows: _Choice) -> _Choice:
    """Return the argument that matches what a column has one value for: each token, each prediction or each row."""
    if name in TOKEN_COLUMNS:
        return tokens
    return predictions if name in _PREDICTION_COLUMNS else rows


@dataclass(frozen=True)
class Examples:
    """Examples, one a row. Offsets are int64 [rows + 1] and columns int32, or None if the recipe lacks them."""

    token_offsets: Array
    input_ids: Array
    mask_offsets: Array
    masked_lm_positions: Array  # From the row's start.
    masked_lm_ids: Array
    segment_ids: Array | None = None
    token_boundary: Array | None = None  # 1 where a word starts, and on special tokens.
    position_ids: Array | None = None  # In a packed row: 0 where a document starts.
    soft_masked: Array | None = None  # 1 on DNA that was lower-case.
    loss_weights: Array | None = None  # float32. Never stored.
    next_sentence_labels: Array | None = None

    @staticmethod
    def of_columns(token_offsets: Array, mask_offsets: Array | None, columns: Mapping[str, Array]) -> "Examples":
        """Make examples from stored columns. Without `mask_offsets`, nothing is masked."""
        if mask_offsets is None:
            mask_offsets = np.zeros_like(token_offsets)
            columns = {**columns, **dict.fromkeys(MASK_COLUMNS, np.empty(0, np.int32))}
        return Examples(token_offsets=token_offsets, mask_offsets=mask_offsets, **columns)

    @property
    def columns(self) -> dict[str, Array]:
        return {name: values for name in COLUMNS if (values := getattr(self, name)) is not None}

    def offsets(self, column: str) -> Array:
        """Return the offsets that divide a column into rows."""
        ragged = for_column(column, self.token_offsets, self.mask_offsets, None)
        return np.arange(len(self) + 1) if ragged is None else ragged

    def __len__(self) -> int:
        return len(self.token_offsets) - 1

    @property
    def lengths(self) -> Array:
        return lengths_of(self.token_offsets)

    @property
    def counts(self) -> dict[str, int]:
        """The counts that a shard's entry in the manifest adds up."""
        return {
            "rows": len(self),
            "tokens": len(self.input_ids),
            "predictions": len(self.masked_lm_ids),
            "label_1_rows": 0 if self.next_sentence_labels is None else int(self.next_sentence_labels.sum()),
        }

    @property
    def masked_indices(self) -> Array:
        """The index in `input_ids` of each prediction."""
        indices: Array = np.repeat(self.token_offsets[:-1], lengths_of(self.mask_offsets)) + self.masked_lm_positions
        return indices

    @property
    def original_ids(self) -> Array:
        """The ids as they were before masking."""
        restored = self.input_ids.copy()
        restored[self.masked_indices] = self.masked_lm_ids
        return restored

    def take(self, rows: Array) -> "Examples":
        """Return a copy of the given rows, in that order."""
        tokens, token_offsets = select_rows(self.token_offsets, rows)
        masks, mask_offsets = select_rows(self.mask_offsets, rows)
        columns = {name: values[for_column(name, tokens, masks, rows)] for name, values in self.columns.items()}
        return Examples(token_offsets=token_offsets, mask_offsets=mask_offsets, **columns)

    def with_rows(self, token_offsets: Array) -> "Examples":
        """Return the same tokens and predictions, divided into other rows."""
        masked = self.masked_indices
        return dataclasses.replace(
            self,
            token_offsets=token_offsets,
            mask_offsets=np.searchsorted(masked, token_offsets),
            masked_lm_positions=positions_of(token_offsets)[masked].astype(np.int32),
        )

    def documents(self) -> "Examples":
        """Return the examples with each document of a packed row as a row of its own."""
        if self.position_ids is None:
            return self
        return self.with_rows(np.append(np.flatnonzero(self.position_ids == 0), len(self.input_ids)))

    def longest_first(self) -> "Examples":
        """Return the examples by falling length, and otherwise in their order."""
        return self.take(np.argsort(-self.lengths, kind="stable"))

    def _column_or_neutral(self, name: str) -> Array:
        """Return a column or, if it is absent, values that mean the same as its absence."""
        if (values := self.columns.get(name)) is not None:
            return values
        if name == "position_ids":
            return positions_of(self.token_offsets).astype(np.int32)
        if name == "loss_weights":
            return np.ones(len(self.masked_lm_ids), np.float32)
        return np.full(self.offsets(name)[-1], name == "token_boundary", np.int32)

    def in_batches(self, size: int) -> list["Examples"]:
        """Cut the examples into batches of `size` rows, which are views of these columns."""
        return [self._between(start, min(start + size, len(self))) for start in range(0, len(self), size)]

    def _between(self, start: int, stop: int) -> "Examples":
        tokens, masks = self.token_offsets[start : stop + 1], self.mask_offsets[start : stop + 1]
        slices = slice(tokens[0], tokens[-1]), slice(masks[0], masks[-1]), slice(start, stop)
        columns = {name: values[for_column(name, *slices)] for name, values in self.columns.items()}
        return Examples(token_offsets=tokens - tokens[0], mask_offsets=masks - masks[0], **columns)

    @staticmethod
    def gather(parts: Sequence["Examples"], places: Sequence[Array], rows: Array) -> "Examples":
        """Return examples whose row `i` is row `rows[i]` of the part whose `places` hold `i`.

        The parts must have the same columns.
        """
        tokens = gather_offsets([part.token_offsets for part in parts], places, rows)
        masks = gather_offsets([part.mask_offsets for part in parts], places, rows)
        columns = {}
        for name in parts[0].columns:
            sources = [(getattr(part, name), part.offsets(name)) for part in parts]
            columns[name] = gather_column(
                sources, places, rows, for_column(name, tokens, masks, np.arange(len(rows) + 1))
            )
        return Examples(token_offsets=tokens, mask_offsets=masks, **columns)

    @staticmethod
    def join(parts: Sequence["Examples"]) -> "Examples":
        """Return the parts, one after another. They may be from datasets with different columns."""
        if len(parts) == 1:
            return parts[0]
        names = {name for part in parts for name in part.columns}
        return Examples(
            token_offsets=offsets_of(np.concatenate([part.lengths for part in parts])),
            mask_offsets=offsets_of(np.concatenate([lengths_of(part.mask_offsets) for part in parts])),
            **{name: np.concatenate([part._column_or_neutral(name) for part in parts]) for name in names},
        )
