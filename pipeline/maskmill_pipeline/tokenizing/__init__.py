"""Text to token ids, equal to those of `tokenizers`.

An engine takes uint8 text, the offsets of its pieces, and cuts: offsets where a sentence ends inside a line. It
returns int32 ids and the pieces' offsets in them. With V for the vocabulary's size, V stands at each LF and cut,
and where word starts are marked, a token that continues a word is its id + V + 1. So is a repeat in DNA.
"""

from typing import Protocol

from maskmill.numeric.arrays import Array
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.sentences import NO_CUTS
from maskmill_pipeline.tokenizing.byte_level.engine import ByteLevelEngine
from maskmill_pipeline.tokenizing.kmers import KmerEngine
from maskmill_pipeline.tokenizing.library import LibraryEngine
from maskmill_pipeline.tokenizing.residues import ResidueEngine
from maskmill_pipeline.tokenizing.unigram.engine import UnigramEngine
from maskmill_pipeline.tokenizing.wordpiece.engine import WordPieceEngine


class Engine(Protocol):
    def encode(self, text: Array, offsets: Array, cuts: Array = NO_CUTS) -> tuple[Array, Array]: ...


def make_engine(tokenizer: Tokenizer, marks: bool = False, whole_pieces: bool = False) -> Engine:
    """Return the fastest engine that is right for the tokenizer. It keeps state, so each thread needs its own.

    With `marks` it marks continuations or repeats, and with `whole_pieces` line ends inside a piece are text.
    """
    if tokenizer.kmer_size:
        return KmerEngine(tokenizer, marks)
    if tokenizer.alphabet == "protein":
        return ResidueEngine(tokenizer)
    if WordPieceEngine.supports(tokenizer) and not marks:
        return WordPieceEngine(tokenizer)
    if UnigramEngine.supports(tokenizer):
        return UnigramEngine(tokenizer, marks, whole_pieces)
    if ByteLevelEngine.supports(tokenizer):
        return ByteLevelEngine(tokenizer, marks, whole_pieces)
    return LibraryEngine(tokenizer, marks, whole_pieces)
