"""The public loader: a dataset as the padded tensors that `transformers`' models take."""

import itertools
import os
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from maskmill.arrays import Array
from maskmill.dataset import Dataset
from maskmill.errors import InputError
from maskmill.examples import Examples
from maskmill.specs import SeedSetting
from maskmill_trainer.loader import Loader, share_of

_NOT_PREDICTED = -100


class Batches(IterableDataset[dict[str, Tensor]]):
    """The batches that `maskmill train` draws with this seed and batch size, from `start_step` on and without end.

    `batch_size` is over all ranks, and each rank gets its share. The "eval" split comes once, in stored order.
    `sentence_label` is the key of the pair's label, or None to leave it out. The workers of a DataLoader take
    batches in turn, so their number changes nothing. Each document of a packed row comes as a row of its own.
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
    ) -> None:
        if not 0 <= rank < world_size <= batch_size or start_step < 0:
            raise InputError(
                f"Batches needs 0 <= rank < world_size <= batch_size and start_step >= 0, and has {rank}, "
                f"{world_size}, {batch_size} and {start_step}."
            )
        self._location = os.fspath(dataset)
        opened = Dataset(self._location)  # Not kept: a DataLoader may send us to a spawned worker.
        self._length, self._pad_id = (
            opened.split(split).max_seq_length,
            tokenizer.special_ids.pad if (tokenizer := opened.manifest.tokenizer) else 0,
        )
        self._batch_size, self._split, self._seed, self._start_step = batch_size, split, seed, start_step
        self._rank, self._world_size, self._sentence_label = rank, world_size, sentence_label

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        shares = (examples.documents() for examples in self._shares())
        return (self._padded(examples, int(examples.lengths.max())) for examples in shares)

    def examples(self) -> IterableDataset[dict[str, Tensor]]:
        """The same, one example at a time and at full length, for a consumer that makes its own batches."""
        return _Rows(self)

    def _shares(self) -> Iterator[Examples]:
        dataset = Dataset(self._location)
        worker = get_worker_info()
        first, stride = (self._start_step + worker.id, worker.num_workers) if worker else (self._start_step, 1)
        if self._split == "train":
            loader = Loader.of(dataset, self._batch_size, self._seed)
            yield from (loader.batch(step, self._rank, self._world_size) for step in itertools.count(first, stride))
            return
        for batch in itertools.islice(_cut(dataset.masked_blocks(self._split), self._batch_size), first, None, stride):
            if len(rows := np.arange(len(batch))[share_of(len(batch), self._rank, self._world_size)]):
                yield batch.take(rows)

    def _padded(self, examples: Examples, width: int) -> dict[str, Tensor]:
        real = np.arange(width) < examples.lengths[:, None]

        def matrix(values: Array, fill: int) -> Array:
            padded = np.full(real.shape, fill, np.int64)
            padded[real] = values
            return padded

        labels = np.full(len(examples.input_ids), _NOT_PREDICTED)
        labels[examples.masked_indices] = examples.masked_lm_ids
        arrays = {
            "input_ids": matrix(examples.input_ids, self._pad_id),
            "attention_mask": real.astype(np.int64),
            "labels": matrix(labels, _NOT_PREDICTED),
        }
        if examples.segment_ids is not None:
            arrays["token_type_ids"] = matrix(examples.segment_ids, 0)
        if examples.next_sentence_labels is not None and self._sentence_label:
            arrays[self._sentence_label] = examples.next_sentence_labels.astype(np.int64)
        return {name: torch.from_numpy(values) for name, values in arrays.items()}


class _Rows(IterableDataset[dict[str, Tensor]]):
    def __init__(self, batches: Batches) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        for examples in self._batches._shares():
            batch = self._batches._padded(examples.documents(), self._batches._length)
            yield from (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


def _cut(blocks: Iterator[Examples], size: int) -> Iterator[Examples]:
    """Batches of `size` across the blocks' ends. Only the last may be short."""
    rest: list[Examples] = []
    for block in blocks:
        batches = Examples.join([*rest, block]).in_batches(size)
        rest = [batches.pop()] if len(batches[-1]) < size else []
        yield from batches
    yield from rest
