"""A task's texts as token ids, and batches of them without padding."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from maskmill.numeric.arrays import Array, lengths_of, offsets_of, select_rows
from maskmill_trainer.data.batch import Batch
from maskmill_trainer.distributed.hardware import Hardware
from maskmill_trainer.models.encoder import Encoder, Rows, Tokens, as_indices

_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 1024, 32_768  # On a CPU, a larger batch falls out of the cache.


@dataclass(frozen=True)
class Documents:
    """Ragged token ids, and in each document the places whose hidden states are read."""

    ids: Array
    segment_ids: Array
    offsets: Array
    places: Array  # Positions in their own documents.
    place_offsets: Array

    @staticmethod
    def of(
        ids: Sequence[Sequence[int]],
        segment_ids: Sequence[Sequence[int]] | None = None,
        places: Sequence[Sequence[int]] | None = None,
    ) -> "Documents":
        """Join lists of each document. Without `places`, the first token of each is read."""
        flat_ids, offsets = _flat(ids)
        segments = np.zeros_like(flat_ids) if segment_ids is None else _flat(segment_ids)[0]
        return Documents(flat_ids, segments, offsets, *_flat([[0]] * len(ids) if places is None else places))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return lengths_of(self.offsets)

    @property
    def place_indices(self) -> Array:
        """The places as indices into `ids`."""
        indices: Array = self.places + self.offsets[:-1].repeat(lengths_of(self.place_offsets))
        return indices

    def places_of(self, chosen: Array) -> Array:
        """Return the numbers of the places that the chosen documents have."""
        return select_rows(self.place_offsets, chosen)[0]

    def take(self, chosen: Array) -> "Documents":
        """Return a copy of the chosen documents."""
        tokens, offsets = select_rows(self.offsets, chosen)
        places, place_offsets = select_rows(self.place_offsets, chosen)
        return Documents(self.ids[tokens], self.segment_ids[tokens], offsets, self.places[places], place_offsets)

    def longest_first(self, chosen: Array) -> Array:
        """Order the chosen documents so that those of one length lie together, which attention takes in one call."""
        return chosen[np.argsort(self.offsets[chosen] - self.offsets[chosen + 1], kind="stable")]

    def batches(self, chosen: Array, hardware: Hardware) -> Iterator[Array]:
        """Yield the chosen documents' numbers, in batches that have about as many tokens as suit the device."""
        ordered = self.longest_first(chosen)
        size = _GPU_BATCH_TOKENS if hardware.is_cuda else _CPU_BATCH_TOKENS
        batch_numbers = offsets_of(self.lengths[ordered])[:-1] // size
        if len(ordered):
            yield from np.split(ordered, np.flatnonzero(np.diff(batch_numbers)) + 1)

    def as_batch(self, encoder: Encoder, hardware: Hardware, mask_id: int | None = None) -> Batch:
        """Return the input on the device. With `mask_id` the places are masked, and the masked-LM head reads them."""
        method, places, seen = encoder.method_for(hardware.attention), self.place_indices, self.ids.copy()
        if mask_id is not None:
            seen[places] = mask_id
        return Batch(
            tokens=Tokens.of(seen, self.offsets, self.segment_ids, method),
            rows=Rows.of(places, self.offsets, method),
            row_counts={"masked_lm": len(places)},
            masked_lm_ids=as_indices(self.ids[places]),
            loss_weights=None,
            next_sentence_labels=None,
            examples=len(self),
        ).to(hardware.device)


def _flat(lists: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    values = np.fromiter(itertools.chain.from_iterable(lists), np.int64)
    return values, offsets_of(np.fromiter(map(len, lists), np.int64))
