"""Which examples come when: a pure function of the seed, the position and the shards' row counts.

An epoch deals its shards to the tracks: in stored order the first time, so that it needs only those reached so far,
and in a seeded order after that. Position `p` is drawn from track `p % tracks`, so a machine whose share of each batch
is some whole tracks needs only their shards. At the epoch's end, long tracks hand their last rows to short ones.

In a track, consecutive blocks form a window, one block to a lane, and the window's rows are shuffled together. Steps
cut the endless sequence of epochs into batches.
"""

import functools
from collections.abc import Sequence

import numpy as np

from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of, positions_of, rows_of

SAMPLER_VERSION = 2  # Version 1 is this with one track.


class Sampler:
    def __init__(self, shard_rows: Sequence[int], block_rows: int, lanes: int, seed: int, tracks: int = 1) -> None:
        """Share the `lanes` among the `tracks`, each of which gets at least one."""
        self._shard_rows = np.array(shard_rows, np.int64)
        self._block_rows, self._seed, self._tracks = block_rows, seed, tracks
        self._track_lanes = -(-lanes // tracks)
        self.open_blocks = tracks * self._track_lanes
        self._epoch_rows = sum(shard_rows)
        self._epoch = functools.lru_cache(maxsize=2)(self._plan_epoch)
        self._window = functools.lru_cache(maxsize=2 * tracks)(self._plan_window)

    def take(self, position: int, stop: int) -> Array:
        """Return each example's epoch, shard, block in the shard and row in the block, as [stop - position, 4]."""
        taken = np.empty((stop - position, 4), np.int64)
        for first in range(position, min(position + self._tracks, stop)):
            own = taken[first - position :: self._tracks]
            while len(own):
                epoch, track, offset = self._place(first)
                start, examples = self._window(epoch, track, self._epoch(epoch)[track].window_at(offset))
                part = examples[offset - start :][: len(own)]
                own[: len(part)] = part
                own, first = own[len(part) :], first + len(part) * self._tracks
        return taken

    def is_settled_before(self, stop: int) -> bool:
        """Return whether further shards at the end would change none of the examples before this position."""
        return stop <= self._settled_rows * self._tracks

    def next_shard(self, position: int) -> int:
        """Return the first shard of this position's track that its window does not reach, or else the track's last."""
        epoch, track, offset = self._place(position)
        return self._epoch(epoch)[track].shard_after(offset)

    @functools.cached_property
    def _settled_rows(self) -> int:
        """The rows of each track that lie in whole windows, before the shortest track has ended."""
        tracks = [self._track(runs) for runs in self._dealt(0)]
        shortest = min(track.rows for track in tracks)
        return min(track.window_start(track.window_at(shortest)) for track in tracks)

    def _place(self, position: int) -> tuple[int, int, int]:
        """Return a position's epoch, its track, and how many of that track's rows come before it in the epoch."""
        epoch, offset = divmod(position, self._epoch_rows)
        return epoch, position % self._tracks, offset // self._tracks

    def _dealt(self, epoch: int) -> list[Array]:
        count = len(self._shard_rows)
        order = draws.permutation(draws.stream(self._seed, "shards", epoch), count) if epoch else np.arange(count)
        runs = np.stack([order, np.zeros_like(order), self._shard_rows[order]], axis=1)
        return [runs[track :: self._tracks] for track in range(self._tracks)]

    def _plan_epoch(self, epoch: int) -> list["_Track"]:
        """Give each track as many rows as it has positions in this epoch."""
        firsts = ((track - epoch * self._epoch_rows) % self._tracks for track in range(self._tracks))
        quotas = [len(range(first, self._epoch_rows, self._tracks)) for first in firsts]
        kept, overflows = zip(*map(_cut, self._dealt(epoch), quotas), strict=True)
        tracks, spare = [], np.concatenate(overflows)
        for own, quota in zip(kept, quotas, strict=True):
            given, spare = _cut(spare, quota - int(_lengths(own).sum()))
            tracks.append(self._track(np.concatenate([own, given])))
        return tracks

    def _track(self, runs: Array) -> "_Track":
        return _Track(runs[_lengths(runs) > 0], self._block_rows, self._track_lanes)

    def _plan_window(self, epoch: int, track: int, window: int) -> tuple[int, Array]:
        """Return the row of the track at which the window starts, and its examples in order."""
        own = self._epoch(epoch)[track]
        rows = own.rows_in(window)
        key = draws.stream(self._seed, "rows", epoch, window, *([track] if track else []))
        return own.window_start(window), np.insert(rows[draws.permutation(key, len(rows))], 0, epoch, axis=1)


class _Track:
    """One track's rows in one epoch. They are runs, as [runs, 3]: a shard, a first row, and the row after the last."""

    def __init__(self, runs: Array, block_rows: int, lanes: int) -> None:
        self._shards, self._starts, self._stops = runs.T
        self._block_rows, self._lanes = block_rows, lanes
        # The row and the block of the track at which each run starts.
        self._first_rows = offsets_of(_lengths(runs))
        self._first_blocks = offsets_of(-(-self._stops // block_rows) - self._starts // block_rows)
        self.rows, self._blocks = int(self._first_rows[-1]), int(self._first_blocks[-1])

    def window_at(self, offset: int) -> int:
        """Return the window that has this row, or that would have it if the track went on."""
        if offset >= self.rows:
            return self._blocks // self._lanes
        run = np.searchsorted(self._first_rows, offset, side="right") - 1
        row = self._starts[run] + offset - self._first_rows[run]
        block = self._first_blocks[run] + row // self._block_rows - self._starts[run] // self._block_rows
        return int(block) // self._lanes

    def window_start(self, window: int) -> int:
        if window * self._lanes >= self._blocks:
            return self.rows
        (run,), (start,), _ = self._locate(np.array([window * self._lanes]))
        return int(self._first_rows[run] + start - self._starts[run])

    def rows_in(self, window: int) -> Array:
        """Return the shard, the block in the shard and the row in the block of a window's rows, as [rows, 3]."""
        numbers = np.arange(window * self._lanes, min((window + 1) * self._lanes, self._blocks))
        runs, starts, stops = self._locate(numbers)
        lanes = rows_of(offsets := offsets_of(stops - starts))
        return np.stack(
            [self._shards[runs][lanes], *np.divmod(starts[lanes] + positions_of(offsets), self._block_rows)], axis=1
        )

    def shard_after(self, offset: int) -> int:
        following = (self.window_at(offset) + 1) * self._lanes
        return int(self._shards[min(int(np.searchsorted(self._first_blocks, following)), len(self._shards) - 1)])

    def _locate(self, numbers: Array) -> tuple[Array, Array, Array]:
        """Return the run of each of these blocks of the track, and the shard's rows at which it starts and stops."""
        runs = np.searchsorted(self._first_blocks, numbers, side="right") - 1
        blocks = numbers - self._first_blocks[runs] + self._starts[runs] // self._block_rows
        starts = np.maximum(blocks * self._block_rows, self._starts[runs])
        return runs, starts, np.minimum((blocks + 1) * self._block_rows, self._stops[runs])


def _lengths(runs: Array) -> Array:
    lengths: Array = runs[:, 2] - runs[:, 1]
    return lengths


def _cut(runs: Array, rows: int) -> tuple[Array, Array]:
    """Return the runs of the first so many rows, and those of the rest."""
    first, rest = runs.copy(), runs.copy()
    first[:, 2] = rest[:, 1] = runs[:, 1] + np.clip(rows - offsets_of(_lengths(runs))[:-1], 0, _lengths(runs))
    return first[_lengths(first) > 0], rest[_lengths(rest) > 0]
