"""Where GPT-2's pre-tokenizer, which all byte-level BPE has, ends a word.

A word is an English contraction's ending, or a run of letters, of numbers or of other signs, which takes one space
before it along. A run of whitespace is a word too, but for its last character if more text follows.
"""

from typing import Any

import numpy as np
import tokenizers

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import inlined
from maskmill_pipeline.corpus.text.utf8 import read_character
from maskmill_pipeline.tokenizing.unseen import CODE_POINTS

_WHITESPACE, _LETTER, _NUMBER, _SIGN = range(1, 5)
_EXAMPLES = {_LETTER: "a", _SIGN: "!", _NUMBER: "1"}
_SPACE, _APOSTROPHE = b" '"
_SHORT_ENDINGS = tuple(b"stmd")
_LONG_ENDINGS = tuple(int.from_bytes(ending, "big") for ending in (b"re", b"ve", b"ll"))


class CharacterKinds:
    """Which run each character joins. We ask `tokenizers`, so our Unicode version is always the same as its own."""

    def __init__(self) -> None:
        self._split = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
        self.kinds = np.zeros(CODE_POINTS, np.uint8)
        self.learn(bytes(range(128)).decode())

    def learn(self, characters: str) -> None:
        for character in characters:
            joined = (kind for kind, example in _EXAMPLES.items() if len(self._split(example + character)) == 1)
            self.kinds[ord(character)] = next(joined, _WHITESPACE)


@inlined
def word_end(text: Array, start: Any, stop: Any, kinds: Array) -> Any:
    """Return the end of the first word in `text[start:stop]`."""
    if text[start] == _APOSTROPHE:
        if start + 1 < stop and text[start + 1] in _SHORT_ENDINGS:
            return start + 2
        if start + 2 < stop and (text[start + 1] << 8 | text[start + 2]) in _LONG_ENDINGS:
            return start + 3
    last = start + ((text[start] == _SPACE) & (start + 1 < stop))
    code, size = read_character(text, last)
    kind, end = kinds[np.uint64(code)], last + size
    while end < stop:
        code, size = read_character(text, end)
        if kinds[np.uint64(code)] != kind:
            return last if kind == _WHITESPACE and last > start else end
        last, end = end, end + size
    return end
