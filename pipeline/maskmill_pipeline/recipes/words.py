"""Where words start among a bucket's tokens."""

import dataclasses
import re
import string

import numpy as np

from maskmill.data.examples import Examples
from maskmill.specs.data import ExampleSettings
from maskmill.tokenizer.base import Tokenizer

_ALBERT_PUNCTUATION = re.escape("".join(mark for mark in string.punctuation if mark not in "'<=>"))
_ALBERT_CONTINUATION = re.compile(f"[A-Za-z]|[A-Za-z{_ALBERT_PUNCTUATION}]{{2,}}")


class WordStarts:
    """Tells which tokens continue a word: by their marks, by the vocabulary, or by ALBERT's rule for its pieces."""

    def __init__(self, settings: ExampleSettings, tokenizer: Tokenizer) -> None:
        self._first_marked = tokenizer.vocab_size + 1
        # By token as an engine gives it, marked or not.
        self.continues = np.arange(2 * self._first_marked) >= self._first_marked
        if settings.traits.stores_word_starts and tokenizer.word_marker == "▁":
            self.continues[: tokenizer.vocab_size] = [
                bool(_ALBERT_CONTINUATION.fullmatch(token)) for token in tokenizer.tokens
            ]
            self.continues[list(tokenizer.control_ids)] = False
        elif tokenizer.continuation_ids is not None:
            self.continues[tokenizer.continuation_ids] = True

    def add_boundaries(self, examples: Examples) -> Examples:
        """Take the marks off the ids, and say in `token_boundary` where words start."""
        ids = examples.input_ids
        boundary = (~self.continues.take(ids)).astype(np.int32)
        plain_ids = np.where(ids >= self._first_marked, ids - self._first_marked, ids)
        return dataclasses.replace(examples, input_ids=plain_ids, token_boundary=boundary)
