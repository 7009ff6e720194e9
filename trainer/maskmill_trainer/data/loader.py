"""The streaming loader: the examples of any step, holding one block for each lane of each dataset."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.data.masking import Masker, at_rate
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, places_of_equal_rows
from maskmill.specs.quantities import parse_shares
from maskmill_trainer.data.ramps import Ramps, cropped
from maskmill_trainer.data.sampler import Sampler

_MOST_LANES = 32
_LEVEL = Ramps()


def usual_lanes(batch_size: int) -> int:
    return min(batch_size, _MOST_LANES)


def share_of(size: int, rank: int, world_size: int) -> slice:
    """Return one process's part of `size` things. Parts differ by one at most."""
    return slice(rank * size // world_size, (rank + 1) * size // world_size)


def apportion(count: int, shares: Sequence[Fraction]) -> list[int]:
    """Divide `count` into whole parts. No part shrinks as `count` grows, so they can be positions in the datasets."""
    parts, rest = [], sum(shares)
    for share in shares:
        parts.append(math.floor(count * share / rest))
        count, rest = count - parts[-1], rest - share
    return parts


class Feed:
    """One dataset's endless sequence of training examples."""

    def __init__(
        self,
        dataset: Dataset,
        seed: int,
        lanes: int,
        start: int = 0,
        rate: float | None = None,
        shares: str | None = None,
    ) -> None:
        """Read from position `start` on. `rate` and `shares` are `mask_prob` and `mask_shares`, for dynamic masks."""
        self._dataset, self._seed, self.start = dataset, seed, start
        self.split = split = at_rate(dataset.split("train"), rate)
        self._masker = (
            Masker(dataset.tokenizer, split, parse_shares(shares or "80/10/10")) if split.masking.dynamic else None
        )
        self._lanes = lanes
        self._take_in_shards()
        # Twice the lanes, as a batch at the end of a window also reads the next.
        self._block = functools.lru_cache(maxsize=2 * lanes)(self._read_block)

    def examples(self, start: int, stop: int, own: Array, ramps: Ramps = _LEVEL, step: int = 0) -> Examples:
        """Order the examples at these positions by block, and return those that `own` marks.

        In that order, one process's share of a batch needs only a share of its blocks.
        `own` is bool [positions], or [batches, batch size] for several batches, each of which is ordered alone.
        """
        chosen = self._sampler_up_to(stop).take(start, stop)
        batch_numbers = np.arange(len(chosen)) // own.shape[-1]
        chosen = chosen[np.lexsort((*chosen[:, 2::-1].T, batch_numbers))[own.ravel()]]
        (blocks, places), rows = places_of_equal_rows(chosen[:, :3]), chosen[:, 3]
        examples = Examples.gather([self._block(shard, block) for _, shard, block in blocks], places, rows)
        if self._masker:
            keys = np.empty(len(rows), np.uint64)
            for block, at in zip(blocks, places, strict=True):
                keys[at] = draws.keys(draws.stream(self._seed, "masks", *block), rows[at])
            if (length := ramps.length(step, self.split.max_seq_length)) < self.split.max_seq_length:
                examples = cropped(examples, length, keys)
            examples = self._masker.mask(examples, keys)
        self._dataset.prefetch(self._shards[self._sampler.next_shard(stop - 1)], self.split)
        return self._weighted(examples)

    def _take_in_shards(self) -> None:
        self._is_partial, self._shards = self._dataset.is_growing, self._dataset.split("train").shards
        self._sampler = Sampler([shard.rows for shard in self._shards], self.split.block_rows, self._lanes, self._seed)

    def _sampler_up_to(self, stop: int) -> Sampler:
        while self._is_partial and not self._sampler.is_settled_before(stop):
            if self._dataset.split("train").shards is self._shards:  # An evaluation may have added some.
                self._dataset.grow()
            self._take_in_shards()
        return self._sampler

    def _weighted(self, examples: Examples) -> Examples:
        if examples.soft_masked is None:
            return examples
        weights = np.where(examples.soft_masked[examples.masked_indices], self.split.masking.repeat_weight, 1)
        return dataclasses.replace(examples, loss_weights=weights.astype(np.float32))

    def _read_block(self, shard: int, block: int) -> Examples:
        return self._dataset.read_block(self._shards[shard], self.split, block)


class Loader:
    """The batches of a run, which may mix several datasets."""

    def __init__(self, feeds: Sequence[Feed], shares: Sequence[Fraction], batch_size: int) -> None:
        """Give each feed its share of the examples."""
        self.feeds, self._shares, self._batch_size = feeds, shares, batch_size

    @staticmethod
    def of(dataset: Dataset, batch_size: int, seed: int, lanes: int | None = None) -> "Loader":
        return Loader([Feed(dataset, seed, lanes or usual_lanes(batch_size))], [Fraction(1)], batch_size)

    def positions(self, step: int) -> list[int]:
        """Return how many examples of each dataset come before this step."""
        counts = apportion(step * self._batch_size, self._shares)
        return [feed.start + count for feed, count in zip(self.feeds, counts, strict=True)]

    def parts(self, step: int, rank: int = 0, world_size: int = 1, ramps: Ramps = _LEVEL) -> dict[int, Examples]:
        """Return one process's share, by dataset. All get about the same mix, so none has all the long examples."""
        starts, stops = self.positions(step), self.positions(step + 1)
        counts = np.subtract(stops, starts)
        order = np.argsort(
            np.concatenate([(np.arange(count) + 0.5) / max(1, count) for count in counts]), kind="stable"
        )
        is_own = np.zeros(self._batch_size, bool)
        is_own[order[share_of(self._batch_size, rank, world_size)]] = True
        return {
            index: self.feeds[index].examples(starts[index], stops[index], own, ramps, step)
            for index, own in enumerate(np.split(is_own, counts.cumsum()[:-1]))
            if own.any()
        }

    def batch(self, step: int, rank: int = 0, world_size: int = 1) -> Examples:
        return Examples.join(list(self.parts(step, rank, world_size).values()))
