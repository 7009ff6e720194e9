"""A bounded sample of the training data, in which tokens are counted."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from maskmill.data.dataset import Dataset
from maskmill.data.examples import Examples
from maskmill.data.manifest import Split
from maskmill.data.shards import block_count
from maskmill.numeric.arrays import Array
from maskmill.runs.mix import Mix

COUNTED_TOKENS = 1 << 23
_ADOPTED_SHARDS = 8


def first_blocks(dataset: Dataset, split: Split, tokens: int) -> Iterator[Examples]:
    """Yield the first blocks, as our shards are shuffled. Another program's may not be, so several take turns."""
    shards, left = split.shards, tokens
    if dataset.manifest.adopted:
        shards = shards[:: math.ceil(len(shards) / _ADOPTED_SHARDS)]
    quota = math.ceil(tokens / len(shards)) if dataset.manifest.adopted else tokens
    for shard in shards:
        stop = max(0, left - quota)
        for block in range(block_count(shard, split)):
            if left <= stop:
                break
            yield (examples := dataset.read_block(shard, split, block))
            left -= len(examples.input_ids)


class TokenSample:
    """The start of a run's training data, which is read when it is first asked for. None of it is held out."""

    def __init__(self, mix: Mix, vocab_size: int) -> None:
        self._mix, self._vocab_size = mix, vocab_size

    @cached_property
    def ids(self) -> Array:
        """The unmasked ids of each dataset's first examples, one after another."""
        mix, parts = self._mix, []
        for dataset, split, weight in zip(mix.datasets, mix.splits, mix.weights, strict=True):
            # Further passes over a text tell nothing new.
            tokens = min(math.ceil(weight * COUNTED_TOKENS), split.text.tokens if split.text else COUNTED_TOKENS)
            parts += [block.original_ids for block in first_blocks(dataset, split, max(1, tokens))]
        return np.concatenate(parts)

    @cached_property
    def shares(self) -> Array:
        """How likely each token is to be asked for, as float64 [vocab_size]. Every token has some chance."""
        counts = np.bincount(self.ids, minlength=self._vocab_size).astype(np.float64)
        if special := self._mix.shape.special_ids:
            counts[[special.pad, special.cls, special.sep, special.mask]] = 0
        shares: Array = (counts + 0.5) / (counts + 0.5).sum()
        return shares
