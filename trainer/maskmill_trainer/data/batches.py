"""The public loader: a dataset as the padded tensors that `transformers`' models take."""

import itertools
import os
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.errors import InputError
from maskmill.numeric.arrays import Array, rows_of
from maskmill.specs import SeedSetting
from maskmill_trainer.data.loader import Feed, share_of, usual_lanes, usual_tracks

_NOT_PREDICTED = -100
# Drawing a small batch costs more in calls than in work, so several are drawn at once, up to these limits.
_MOST_STEPS, _MOST_TOKENS = 64, 1 << 18


class Batches(IterableDataset[dict[str, Tensor]]):
    """Batches as `train` draws them with this seed and batch size, as the padded tensors that `transformers` takes.

    Each is a dict of `input_ids`, `attention_mask` and `labels`, and for sentence pairs also `token_type_ids` and the
    pair's label. Each document of a packed row comes as a row of its own. The workers of a DataLoader take batches in
    turn, so their number changes nothing. Give it `batch_size=None`.

    Args:
        dataset: A folder that `prepare` wrote, or its URL.
        batch_size: Examples in a batch, over all ranks.
        split: "train" is shuffled and has no end. "eval" comes once, in stored order.
        seed: Decides the order, and dynamic masks.
        start_step: The number of the first batch. No earlier one is read.
        rank: Which of the `world_size` processes this is. Each gets its share of every batch.
        world_size: The number of processes.
        sentence_label: The key of the pair's label, or None to leave it out.
        tracks: How many runs of shards a batch is drawn from. A machine fetches only those of its ranks. None takes
            the number that a new `train` does, which is 1 for a batch of under 128.
    """

    def __init__(
        self,
        dataset: str | os.PathLike[str],
        batch_size: int,
        *,
        split: str = "train",
        seed: int = SeedSetting.model_fields["seed"].default,
        start_step: int = 0,
        rank: int = 0,
        world_size: int = 1,
        sentence_label: str | None = "next_sentence_label",
        tracks: int | None = 1,
    ) -> None:
        if not 0 <= rank < world_size <= batch_size or start_step < 0:
            raise InputError(
                f"Batches needs 0 <= rank < world_size <= batch_size and start_step >= 0, and has {rank}, "
                f"{world_size}, {batch_size} and {start_step}.",
                "Give values in that order.",
            )
        self._tracks = usual_tracks(batch_size) if tracks is None else tracks
        if self._tracks < 1 or batch_size % self._tracks:
            raise InputError(
                f"{tracks} tracks cannot share a batch of {batch_size}.", "Give a divisor of it, or None."
            )
        self._location = os.fspath(dataset)
        opened = Dataset(self._location)  # Not kept: a DataLoader may send us to a spawned worker.
        self._length = opened.split(split).max_seq_length
        self._pad_id = tokenizer.special_ids.pad if (tokenizer := opened.known_tokenizer) else 0
        self._batch_size, self._split, self._seed, self._start_step = batch_size, split, seed, start_step
        self._rank, self._world_size, self._sentence_label = rank, world_size, sentence_label

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        return (padded(examples, self._pad_id, self._sentence_label) for examples in self._shares())

    def examples(self) -> IterableDataset[dict[str, Tensor]]:
        """Return the same data one example at a time and at full length, for a consumer that makes its own batches."""
        return _Rows(self)

    def _shares(self) -> Iterator[Examples]:
        dataset = Dataset(self._location)
        worker = get_worker_info()
        first, stride = (self._start_step + worker.id, worker.num_workers) if worker else (self._start_step, 1)
        if self._split == "train":
            yield from self._drawn(dataset, first, stride)
            return
        for batch in itertools.islice(_cut(dataset.masked_blocks(self._split), self._batch_size), first, None, stride):
            if len(rows := np.arange(len(batch))[share_of(len(batch), self._rank, self._world_size)]):
                yield batch.take(rows)

    def _drawn(self, dataset: Dataset, first: int, stride: int) -> Iterator[Examples]:
        size = self._batch_size
        feed = Feed(dataset, self._seed, usual_lanes(size), tracks=self._tracks)
        share = share_of(size, self._rank, self._world_size)
        steps = max(1, min(_MOST_STEPS, _MOST_TOKENS // (size * self._length)))
        own = np.zeros(((steps - 1) * stride + 1, size), bool)
        own[::stride, share] = True
        for start in itertools.count(first * size, steps * stride * size):
            yield from feed.examples(start, start + own.size, own).in_batches(share.stop - share.start)


def padded(examples: Examples, pad_id: int, sentence_label: str | None, width: int | None = None) -> dict[str, Tensor]:
    """Return tensors with a row for each document, as wide as the longest unless `width` is given."""
    examples = examples.documents()
    lengths = examples.lengths
    real = np.arange(width or lengths.max()) < lengths[:, None]

    def matrix(values: Array, fill: int) -> Array:
        filled = np.full(real.shape, fill, values.dtype)  # Widening afterwards is faster than while placing.
        filled[real] = values
        return filled.astype(np.int64)

    labels = np.full(real.shape, _NOT_PREDICTED, np.int64)
    labels[rows_of(examples.mask_offsets), examples.masked_lm_positions] = examples.masked_lm_ids
    arrays = {
        "input_ids": matrix(examples.input_ids, pad_id),
        "attention_mask": real.astype(np.int64),
        "labels": labels,
    }
    if examples.segment_ids is not None:
        arrays["token_type_ids"] = matrix(examples.segment_ids, 0)
    if examples.next_sentence_labels is not None and sentence_label:
        arrays[sentence_label] = examples.next_sentence_labels.astype(np.int64)
    return {name: torch.from_numpy(values) for name, values in arrays.items()}


class _Rows(IterableDataset[dict[str, Tensor]]):
    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        batches = self._batches
        for examples in batches._shares():
            batch = padded(examples, batches._pad_id, batches._sentence_label, batches._length)
            yield from (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


def _cut(blocks: Iterator[Examples], size: int) -> Iterator[Examples]:
    """Yield batches of `size`, across the blocks' ends. Only the last may be short."""
    rest: list[Examples] = []
    for block in blocks:
        batches = Examples.join([*rest, block]).in_batches(size)
        rest = [batches.pop()] if len(batches[-1]) < size else []
        yield from batches
    yield from rest
