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
# One machine that has all tracks of a dataset from elsewhere keeps a shard for each.
_MOST_TRACKS = 64
_FEWEST_EXAMPLES_A_TRACK = 64  # Of a batch. A machine with several GPUs seldom has fewer.
_LEVEL = Ramps()


def usual_lanes(batch_size: int) -> int:
    return min(batch_size, _MOST_LANES)


def usual_tracks(batch_size: int) -> int:
    """Return a number of tracks that divides the batch, so that each has the same place in every batch."""
    most = max(1, min(batch_size // _FEWEST_EXAMPLES_A_TRACK, _MOST_TRACKS))
    return next(count for count in range(most, 0, -1) if batch_size % count == 0)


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
        tracks: int = 1,
    ) -> None:
        """Read from position `start` on. `rate` and `shares` are `mask_prob` and `mask_shares`, for dynamic masks."""
        self._dataset, self._seed, self.start = dataset, seed, start
        self.split = split = at_rate(dataset.split("train"), rate)
        self._masker = (
            Masker(dataset.tokenizer, split, parse_shares(shares or "80/10/10")) if split.masking.dynamic else None
        )
        self._lanes, self.tracks = lanes, tracks
        self._take_in_shards()
        # Twice the lanes, as a batch at the end of a window also reads the next.
        self._block = functools.lru_cache(maxsize=2 * self._sampler.open_blocks)(self._read_block)

    def ordered(self, start: int, stop: int, batch_size: int) -> tuple[Array, Array]:
        """Return these positions, and `Sampler.take` of them, with each batch ordered by track and then by block.

        In that order, one process's share of a batch needs only a share of its shards and blocks.
        """
        chosen, positions = self._sampler_up_to(stop).take(start, stop), np.arange(start, stop)
        order = np.lexsort((*chosen[:, 2::-1].T, positions % self.tracks, (positions - start) // batch_size))
        return positions[order], chosen[order]

    def examples(self, start: int, stop: int, own: Array, ramps: Ramps = _LEVEL, step: int = 0) -> Examples:
        """Order the examples at these positions, and return those that `own` marks.

        `own` is bool [positions], or [batches, batch size] for several batches, each of which is ordered alone.
        """
        positions, chosen = (each[own.ravel()] for each in self.ordered(start, stop, own.shape[-1]))
        if not self._dataset.is_local:
            self._announce(positions, chosen[:, 1])
        (blocks, places), rows = places_of_equal_rows(chosen[:, :3]), chosen[:, 3]
        examples = Examples.gather([self._block(shard, block) for _, shard, block in blocks], places, rows)
        if self._masker:
            keys = np.empty(len(rows), np.uint64)
            for block, at in zip(blocks, places, strict=True):
                keys[at] = draws.keys(draws.stream(self._seed, "masks", *block), rows[at])
            if (length := ramps.length(step, self.split.max_seq_length)) < self.split.max_seq_length:
                examples = cropped(examples, length, keys)
            examples = self._masker.mask(examples, keys)
        return self._weighted(examples)

    def _announce(self, positions: Array, shards: Array) -> None:
        """Tell the dataset which shard each of this process's tracks is in, and which it will reach next."""
        tracks = (positions % self.tracks).tolist()
        current = dict(zip(tracks, shards.tolist(), strict=True))
        following = []
        for track, position in dict(zip(tracks, positions.tolist(), strict=True)).items():
            shard = self._sampler.next_shard(position)
            if not self._is_partial or shard % self.tracks == track:  # Else it only stands in for one to come.
                following.append(self._shards[shard])
        self._dataset.expect([self._shards[shard] for shard in current.values()], following, self.split)

    def _take_in_shards(self) -> None:
        self._is_partial, self._shards = self._dataset.is_growing, self._dataset.split("train").shards
        rows = [shard.rows for shard in self._shards]
        self._sampler = Sampler(rows, self.split.block_rows, self._lanes, self._seed, self.tracks)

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
        # Datasets are drawn in rounds of one example from each track, so that every track has the same mix.
        self._round = math.gcd(batch_size, *(feed.tracks for feed in feeds))

    @staticmethod
    def of(dataset: Dataset, batch_size: int, seed: int, lanes: int | None = None) -> "Loader":
        feed = Feed(dataset, seed, lanes or usual_lanes(batch_size), tracks=usual_tracks(batch_size))
        return Loader([feed], [Fraction(1)], batch_size)

    def positions(self, step: int) -> list[int]:
        """Return how many examples of each dataset come before this step."""
        rounds = apportion(step * self._batch_size // self._round, self._shares)
        return [feed.start + count * self._round for feed, count in zip(self.feeds, rounds, strict=True)]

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
