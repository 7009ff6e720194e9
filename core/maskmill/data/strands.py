"""DNA read from either strand."""

import dataclasses

import numpy as np

from maskmill.data.examples import Examples
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, positions_of, rows_of
from maskmill.tokenizer.base import Tokenizer

_COMPLEMENTS = str.maketrans("ACGT", "TGCA")


class Strands:
    """Turns examples of k-mers to the opposite strand."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._opposite = np.arange(tokenizer.vocab_size, dtype=np.int32)
        for index in tokenizer.ordinary_ids:
            self._opposite[index] = tokenizer.vocabulary[tokenizer.tokens[index].translate(_COMPLEMENTS)[::-1]]

    def draw(self, examples: Examples, keys: Array) -> Examples:
        """Replace half of the rows with their reverse complement, each by its own key. They must not be masked yet."""
        rows, positions = rows_of(examples.token_offsets), positions_of(examples.token_offsets)
        mirrored = examples.lengths[rows] - 1 - positions
        turned = (draws.keys(draws.stream("strand"), keys) & np.uint64(1)).astype(bool)[rows]
        turned &= (positions > 0) & (mirrored > 0)  # [CLS] and [SEP] stay.
        sources = examples.token_offsets[rows] + np.where(turned, mirrored, positions)
        ids, repeats = examples.input_ids[sources], examples.soft_masked
        return dataclasses.replace(
            examples,
            input_ids=np.where(turned, self._opposite[ids], ids),
            soft_masked=None if repeats is None else repeats[sources],
        )
