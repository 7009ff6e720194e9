"""Encoding through `tokenizers` itself: right for every tokenizer, and slow."""

import itertools

import numpy as np

from maskmill.arrays import Array, offsets_of
from maskmill.tokenizer import Tokenizer

_BATCH_BYTES = 1 << 19


class LibraryEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._backend = tokenizer.backend
        self._line_end = tokenizer.vocab_size

    def encode(self, text: Array, offsets: Array) -> tuple[Array, Array]:
        encoded = [np.empty(0, np.int32)]
        lengths: list[int] = []
        for _, bounds in itertools.groupby(itertools.pairwise(offsets), lambda pair: pair[0] // _BATCH_BYTES):
            pieces = self._encode_batch([text[start:end].tobytes().decode() for start, end in bounds])
            encoded.append(np.fromiter(itertools.chain.from_iterable(pieces), np.int32))
            lengths.extend(map(len, pieces))
        return np.concatenate(encoded), offsets_of(np.array(lengths, np.int64))

    def _encode_batch(self, texts: list[str]) -> list[list[int]]:
        lines = [text.split("\n") for text in texts]
        encodings = iter(self._backend.encode_batch_fast(list(itertools.chain(*lines)), add_special_tokens=False))
        pieces = []
        for piece_lines in lines:
            ids: list[int] = []
            for encoding in itertools.islice(encodings, len(piece_lines)):
                ids += encoding.ids
                ids.append(self._line_end)
            pieces.append(ids[:-1])
        return pieces
