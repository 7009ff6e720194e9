"""DNA's k-mers, overlapping or not, from the runs of bases that `corpus.text.dna` gives."""

import itertools

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import kernel
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.sentences import NO_CUTS

_BASES = "ACTG"  # In the order of bits 1 and 2 of their ASCII codes.
_LOWER_CASE = ord("a")


class KmerEngine:
    def __init__(self, tokenizer: Tokenizer, mark_repeats: bool = False) -> None:
        assert tokenizer.kmer_size
        self._size, self._line_end = tokenizer.kmer_size, tokenizer.vocab_size
        self._stride = self._size if tokenizer.takes_raw_dna else 1
        self._mark = self._line_end + 1 if mark_repeats else 0
        kmers = map("".join, itertools.product(_BASES, repeat=self._size))
        self._ids = np.array([tokenizer.vocabulary[kmer] for kmer in kmers], np.int32)

    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]:
        ids, id_offsets = np.empty(len(text), np.int32), np.zeros(len(offsets), np.int64)
        _encode(text, offsets, self._size, self._stride, self._ids, self._line_end, self._mark, ids, id_offsets)
        return ids[: id_offsets[-1]], id_offsets


@kernel
def _encode(
    text: Array,
    offsets: Array,
    size: int,
    stride: int,
    kmer_ids: Array,
    line_end: int,
    mark: int,
    ids: Array,
    id_offsets: Array,
) -> None:
    """Write the k-mers of `text` (uint8) to `ids`, and fill `id_offsets` [pieces + 1].

    `kmer_ids` [4 ** size] is indexed by a k-mer read in base 4. One that is half lower-case or more gets `mark`.
    """
    written = 0
    for piece in range(len(offsets) - 1):
        kmer, lacking, lower, start = 0, size, 0, offsets[piece]
        for at in range(start, offsets[piece + 1]):
            if text[at] == LF:
                ids[written], lacking, lower, start = line_end, size, 0, at + 1
                written += 1
                continue
            kmer = (kmer << 2 | text[at] >> 1 & 3) & (len(kmer_ids) - 1)
            lower += 1 if text[at] >= _LOWER_CASE else 0
            lower -= 1 if at - size >= start and text[at - size] >= _LOWER_CASE else 0
            lacking -= 1
            if lacking == 0:
                ids[written], lacking = kmer_ids[kmer] + mark * (2 * lower >= size), stride
                written += 1
        id_offsets[piece + 1] = written
