"""A run of examples as flat arrays, without padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from maskmill.arrays import Array, offsets_of, select_rows


@dataclass(frozen=True)
class Examples:
    token_offsets: Array  # int64 [rows + 1], into the next two
    input_ids: Array  # int32 [tokens]
    segment_ids: Array  # int32 [tokens]
    mask_offsets: Array  # int64 [rows + 1], into the next two
    masked_lm_positions: Array  # int32 [predictions], from the row's start
    masked_lm_ids: Array  # int32 [predictions]
    next_sentence_labels: Array  # int32 [rows]

    def __len__(self) -> int:
        return len(self.token_offsets) - 1

    @property
    def lengths(self) -> Array:
        return np.diff(self.token_offsets)

    @property
    def counts(self) -> dict[str, int]:
        """What a shard's entry in the manifest adds up."""
        return {
            "rows": len(self),
            "tokens": len(self.input_ids),
            "predictions": len(self.masked_lm_ids),
            "label_1_rows": int(self.next_sentence_labels.sum()),
        }

    @property
    def masked_indices(self) -> Array:
        """Where each prediction lies in `input_ids`."""
        indices: Array = np.repeat(self.token_offsets[:-1], np.diff(self.mask_offsets)) + self.masked_lm_positions
        return indices

    @property
    def original_ids(self) -> Array:
        restored = self.input_ids.copy()
        restored[self.masked_indices] = self.masked_lm_ids
        return restored

    def take(self, rows: Array) -> "Examples":
        tokens, token_offsets = select_rows(self.token_offsets, rows)
        masks, mask_offsets = select_rows(self.mask_offsets, rows)
        return Examples(
            token_offsets,
            self.input_ids[tokens],
            self.segment_ids[tokens],
            mask_offsets,
            self.masked_lm_positions[masks],
            self.masked_lm_ids[masks],
            self.next_sentence_labels[rows],
        )

    def in_batches(self, size: int) -> list["Examples"]:
        return [self.take(np.arange(start, min(start + size, len(self)))) for start in range(0, len(self), size)]

    @staticmethod
    def join(parts: Sequence["Examples"]) -> "Examples":
        return Examples(
            offsets_of(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.input_ids for part in parts]),
            np.concatenate([part.segment_ids for part in parts]),
            offsets_of(np.concatenate([np.diff(part.mask_offsets) for part in parts])),
            np.concatenate([part.masked_lm_positions for part in parts]),
            np.concatenate([part.masked_lm_ids for part in parts]),
            np.concatenate([part.next_sentence_labels for part in parts]),
        )
