"""Text to token ids, equal to those of `tokenizers`.

An encoder takes uint8 text and the offsets of its pieces. It returns int32 ids, with `tokenizer.vocab_size` in
place of each LF, and the pieces' offsets in them.
"""

from typing import Protocol

from maskmill.arrays import Array
from maskmill.tokenizer import Tokenizer
from maskmill_pipeline.tokenizing.compiled import CompiledEncoder
from maskmill_pipeline.tokenizing.library import LibraryEncoder


class Encoder(Protocol):
    def encode(self, text: Array, offsets: Array) -> tuple[Array, Array]: ...


def make_encoder(tokenizer: Tokenizer) -> Encoder:
    """An encoder keeps state, so each thread needs its own."""
    return CompiledEncoder(tokenizer) if CompiledEncoder.supports(tokenizer) else LibraryEncoder(tokenizer)
