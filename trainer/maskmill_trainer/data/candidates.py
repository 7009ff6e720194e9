"""A cheaper projection onto the vocabulary: each micro-batch chooses among its own answers and a sample of tokens."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from maskmill.numeric import draws
from maskmill.numeric.arrays import Array
from maskmill_trainer.models.encoder import as_indices


@dataclass(frozen=True)
class Candidates:
    """The tokens that a micro-batch's predictions choose among."""

    ids: Tensor  # int64 [candidates], ascending.
    # float32 [candidates]: the logarithm of each one's chance to be here. Taking that off its logit leaves the model
    # with the odds that it would learn from the whole vocabulary.
    log_chances: Tensor
    answers: Tensor  # int64 [predictions]: indices into `ids`.


class CandidateSampler:
    def __init__(self, shares: Array, size: int, seed: int) -> None:
        """Draw about `size` tokens, each by the root of its share of the text, so that rare ones have their turn."""
        self._shares, self._seed = shares, seed
        roots, self._chances = np.sqrt(shares), np.zeros_like(shares)
        for _ in range(20):  # What the commonest tokens would get above certainty goes to the others.
            is_open = self._chances < 1
            left = min(size, len(shares)) - np.count_nonzero(~is_open)
            self._chances[is_open] = np.minimum(1, roots[is_open] * left / roots[is_open].sum())

    def draw(self, answers: Array, *place: int) -> Candidates:
        """Return the candidates for the micro-batch at this `place` of the run, which has these answers."""
        keys = draws.keys(draws.stream(self._seed, "candidates", *place), np.arange(len(self._shares)))
        is_candidate = keys / 2.0**64 < self._chances
        is_candidate[answers] = True
        ids = np.flatnonzero(is_candidate)
        chances = 1 - (1 - self._chances[ids]) * np.exp(-len(answers) * self._shares[ids])
        log_chances = torch.from_numpy(np.log(chances).astype(np.float32))
        return Candidates(as_indices(ids), log_chances, as_indices(np.searchsorted(ids, answers)))
