"""How one model's tokens lie over a passage, and what it is shown while a word is hidden."""

import unicodedata
from dataclasses import dataclass

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.tokenizer.base import Tokenizer


@dataclass(frozen=True)
class Spelling:
    """A passage as tokens, without the special ones. Each token spells the characters from its start to its end.

    A token that is only a space belongs to the word after it. Of k-mers that overlap, each spells its last base, as
    those before it have told the others.
    """

    ids: Array
    starts: Array
    ends: Array
    overlap: int = 0  # How many tokens after a word give away some of it.

    @staticmethod
    def of(text: str, tokenizer: Tokenizer) -> "Spelling":
        if (size := tokenizer.kmer_size) and not tokenizer.takes_raw_dna:
            ends = np.arange(size, len(text) + 1)
            ids = np.array([tokenizer.vocabulary[text[end - size : end]] for end in ends], np.int32)
            return Spelling(ids, np.where(ends == size, 0, ends - 1), ends, size - 1)
        encoding = tokenizer.backend.encode(text, add_special_tokens=False)
        starts, ends = np.array(encoding.offsets, np.int64).reshape(-1, 2).T
        visible = np.array([*(at for at, character in enumerate(text) if not character.isspace()), len(text)])
        starts = visible[np.searchsorted(visible, starts)]
        return Spelling(np.array(encoding.ids, np.int32), starts, np.maximum(starts, ends))

    def tokens_of(self, start: int, end: int) -> range:
        """Return the tokens of the word that has these characters."""
        return range(*np.searchsorted(self.starts, [start, end]).tolist())

    def inner_places(self) -> list[int]:
        """Return the places between characters that lie inside a token."""
        bounds = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [place for start, end in bounds for place in range(start + 1, end)]


def as_seen_by(word: str, tokenizer: Tokenizer) -> str:
    """Return what is left of a word once a tokenizer has dealt with its case, its accents and the like."""
    if tokenizer.backend.normalizer:
        word = tokenizer.backend.normalizer.normalize_str(word)
    return unicodedata.normalize("NFC", "".join(word.replace("▁", " ").split()))
