"""The streaming loader: the examples of any step, holding one block for each lane."""

import functools

import numpy as np

from maskmill import draws
from maskmill.dataset import Dataset
from maskmill.examples import Examples
from maskmill.masking import Masker
from maskmill_trainer.sampler import Sampler

_MOST_LANES = 32


def usual_lanes(batch_size: int) -> int:
    return min(batch_size, _MOST_LANES)


def share_of(size: int, rank: int, world_size: int) -> slice:
    """One process's part of `size` things. Parts differ by one at most."""
    return slice(rank * size // world_size, (rank + 1) * size // world_size)


class Loader:
    def __init__(self, dataset: Dataset, batch_size: int, seed: int, lanes: int | None = None) -> None:
        self._dataset, self._split = dataset, dataset.split("train")
        self._seed = seed
        self._masker = Masker(dataset.tokenizer, self._split) if self._split.masking.dynamic else None
        lanes = lanes or usual_lanes(batch_size)
        rows = [shard.rows for shard in self._split.shards]
        self._sampler = Sampler(rows, self._split.block_rows, batch_size, lanes, seed)
        # Twice the lanes, as a batch at the end of a window also reads the next.
        self._block = functools.lru_cache(maxsize=2 * lanes)(self._read_block)

    def batch(self, step: int, rank: int = 0, world_size: int = 1) -> Examples:
        """One process's share. The batch is ordered by block, so that a share needs only a share of the blocks."""
        chosen = self._sampler.batch(step)
        chosen = chosen[np.lexsort(chosen[:, 2::-1].T)][share_of(len(chosen), rank, world_size)]
        blocks, members = np.unique(chosen[:, :3], axis=0, return_inverse=True)
        parts = []
        for index, (epoch, shard, block) in enumerate(blocks.tolist()):
            rows = chosen[members == index, 3]
            examples = self._block(shard, block).take(rows)
            if self._masker:
                examples = self._masker.mask(
                    examples, draws.keys(draws.stream(self._seed, "masks", epoch, shard, block), rows)
                )
            parts.append(examples)
        self._dataset.prefetch(self._split.shards[self._sampler.next_shard(step)], self._split)
        return Examples.join(parts)

    def _read_block(self, shard: int, block: int) -> Examples:
        return self._dataset.read_block(self._split.shards[shard], self._split, block)
