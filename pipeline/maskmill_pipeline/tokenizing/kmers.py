"""DNA's overlapping k-mers, from the runs of bases that `corpus.dna` gives."""

import itertools

import numpy as np

from maskmill.arrays import Array
from maskmill.kernels import kernel
from maskmill.tokenizer import Tokenizer
from maskmill_pipeline.corpus.lines import LF
from maskmill_pipeline.corpus.sentences import NO_CUTS

_BASES = "ACTG"  # In the order of bits 1 and 2 of their ASCII codes.


class KmerEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        assert tokenizer.kmer_size
        self._size, self._line_end = tokenizer.kmer_size, tokenizer.vocab_size
        kmers = map("".join, itertools.product(_BASES, repeat=self._size))
        self._ids = np.array([tokenizer.vocabulary[kmer] for kmer in kmers], np.int32)

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        ids, id_offsets = np.empty(len(text), np.int32), np.zeros(len(offsets), np.int64)
        _encode(text, offsets, self._size, self._ids, self._line_end, ids, id_offsets)
        return ids[: id_offsets[-1]], id_offsets


@kernel
def _encode(
    text: Array, offsets: Array, size: int, kmer_ids: Array, line_end: int, ids: Array, id_offsets: Array
) -> None:
    """`kmer_ids` [4 ** size] is indexed by a k-mer read in base 4."""
    written = 0
    for piece in range(len(offsets) - 1):
        kmer, length = 0, 0
        for byte in text[offsets[piece] : offsets[piece + 1]]:
            kmer = (kmer << 2 | byte >> 1 & 3) & (len(kmer_ids) - 1)
            length = 0 if byte == LF else length + 1
            if byte == LF or length >= size:
                ids[written] = line_end if byte == LF else kmer_ids[kmer]
                written += 1
        id_offsets[piece + 1] = written
