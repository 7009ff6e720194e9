"""Which examples come when: a pure function of the seed, the position and the shards' row counts.

An epoch takes the shards in turn: in stored order the first time, so that it needs only those reached so far, and
in a seeded order after that. Consecutive blocks form a window, one block to a lane, and the window's rows are
shuffled together. Steps cut the endless sequence of epochs into batches.
"""

import functools
from collections.abc import Sequence

import numpy as np

from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of, positions_of, rows_of

SAMPLER_VERSION = 1


class Sampler:
    def __init__(self, shard_rows: Sequence[int], block_rows: int, lanes: int, seed: int) -> None:
        self._shard_rows = np.array(shard_rows, np.int64)
        self._block_rows, self._lanes, self._seed = block_rows, lanes, seed
        self._epoch_rows = sum(shard_rows)
        self._epoch = functools.lru_cache(maxsize=1)(self._plan_epoch)
        self._window = functools.lru_cache(maxsize=1)(self._plan_window)

    def take(self, position: int, stop: int) -> Array:
        """Return each example's epoch, shard, block in the shard and row in the block, as [stop - position, 4]."""
        parts = []
        while position < stop:
            epoch, offset = divmod(position, self._epoch_rows)
            start, examples = self._window(epoch, self._window_at(epoch, offset))
            parts.append(examples[offset - start :][: stop - position])
            position += len(parts[-1])
        return np.concatenate(parts)

    def is_settled_before(self, stop: int) -> bool:
        """Return whether further shards at the end would change none of the examples before this position."""
        blocks = self._epoch(0)[2][-1]
        return stop <= self._epoch_rows and (self._window_at(0, stop - 1) + 1) * self._lanes <= blocks

    def next_shard(self, position: int) -> int:
        """Return the first shard that the window at this position does not reach; near an epoch's end, its last."""
        epoch, offset = divmod(position, self._epoch_rows)
        order, _, first_blocks = self._epoch(epoch)
        following = (self._window_at(epoch, offset) + 1) * self._lanes
        return int(order[min(int(np.searchsorted(first_blocks, following)), len(order) - 1)])

    def _window_at(self, epoch: int, offset: int) -> int:
        _, first_rows, first_blocks = self._epoch(epoch)
        turn = np.searchsorted(first_rows, offset, side="right") - 1
        return int(first_blocks[turn] + (offset - first_rows[turn]) // self._block_rows) // self._lanes

    def _plan_epoch(self, epoch: int) -> tuple[Array, Array, Array]:
        """Return the order of the shards, and the row and the block of the epoch at which each one's turn starts."""
        count = len(self._shard_rows)
        order = draws.permutation(draws.stream(self._seed, "shards", epoch), count) if epoch else np.arange(count)
        rows = self._shard_rows[order]
        return order, offsets_of(rows), offsets_of(-(-rows // self._block_rows))

    def _plan_window(self, epoch: int, window: int) -> tuple[int, Array]:
        """Return the row of the epoch at which the window starts, and its examples in order."""
        order, first_rows, first_blocks = self._epoch(epoch)
        numbers = np.arange(window * self._lanes, min((window + 1) * self._lanes, first_blocks[-1]))
        turns = np.searchsorted(first_blocks, numbers, side="right") - 1
        shards, blocks = order[turns], numbers - first_blocks[turns]
        offsets = offsets_of(np.minimum(self._block_rows, self._shard_rows[shards] - blocks * self._block_rows))
        lanes = rows_of(offsets)
        examples = np.stack([np.full_like(lanes, epoch), shards[lanes], blocks[lanes], positions_of(offsets)], axis=1)
        shuffled = draws.permutation(draws.stream(self._seed, "rows", epoch, window), len(examples))
        return int(first_rows[turns[0]] + blocks[0] * self._block_rows), examples[shuffled]
