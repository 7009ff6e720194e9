"""A protein's residues, from the runs of letters that `corpus.text.dna` gives. Each byte is one token."""

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.sentences import NO_CUTS


class ResidueEngine:
    def __init__(self, tokenizer: Tokenizer) -> None:
        unknown = tokenizer.special_ids.unk
        self._ids = np.array([tokenizer.vocabulary.get(chr(byte), unknown) for byte in range(256)], np.int32)
        self._ids[LF] = tokenizer.vocab_size

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        return self._ids[text[offsets[0] : offsets[-1]]], (offsets - offsets[0]).astype(np.int64)
