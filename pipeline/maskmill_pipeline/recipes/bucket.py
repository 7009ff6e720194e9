"""What a recipe makes its examples from: a bucket of tokens, and its own few settings."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined
from maskmill.tokenizer.info import SpecialIds
from maskmill_pipeline.tokenizing.documents import Coding


@dataclass(frozen=True)
class Bucket:
    """Pieces that have tokens, sorted by document hash, so that all text of a document and its copies is adjacent."""

    tokens: Array  # Of the coding's word type.
    line_offsets: Array  # int32 [lines + 1] into tokens
    piece_offsets: Array  # [pieces + 1] into lines
    keys: Array  # uint64 [pieces], the seed of each piece's draws
    hashes: Array  # uint64 [pieces]
    documents: int

    def count_of(self, token: int, coding: Coding) -> int:
        """Count a token, with a mark or without."""
        marked = count_equal(self.tokens, token + coding.vocab_size + 1) if coding.has_marks else 0
        return count_equal(self.tokens, token) + marked


@dataclass(frozen=True)
class CutSettings:
    """What a recipe is told of the rows that it is to cut."""

    length: int  # The most tokens in a row, special ones included.
    special: SpecialIds
    continues: Array  # bool, by token: whether it continues a word
    short_prob: float = 0
    kmer_size: int = 0


def count_equal(words: Array, value: int) -> int:
    """Count a value part by part, as comparing a whole bucket at once would take half its size again."""
    return sum(int(np.count_nonzero(words[at : at + (1 << 18)] == value)) for at in range(0, len(words), 1 << 18))


@inlined
def copy_tokens(target: Array, at: Any, source: Array, start: Any, count: Any) -> None:
    """Copy `source[start:start + count]` to `target[at:]`. The arrays may have different widths."""
    into, taken = target[at:], source[start:]
    for i in range(count):
        into[i] = taken[i]
