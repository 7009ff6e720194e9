"""The words of a sample, as each kind of tokenizer would normalise and cut it.

The normalizers of BERT and of our byte-level BPE work on each character by itself. So we ask `tokenizers` about each
distinct character once, and a kernel does the rest.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tokenizers

from maskmill.events import Listener
from maskmill.numeric.arrays import Array, lengths_of, offsets_of
from maskmill.numeric.kernels import kernel
from maskmill_pipeline.corpus.text.utf8 import read_character
from maskmill_pipeline.tokenizing.byte_level.words import CharacterKinds, word_end
from maskmill_pipeline.tokenizing.wordpiece.characters import words_of
from maskmill_pipeline.vocab.counting import Words, characters_of, count_words

_SPACE = ord(" ")


def bert_words(sample: Sequence[bytes], backend: tokenizers.Tokenizer, listener: Listener) -> Words:
    # A character's form has spaces wherever it ends a word.
    respell = _Respelling({one: " ".join(words_of(backend, f"a{one}a"))[1:-1] for one in characters_of(sample)})
    return count_words(sample, lambda text: _between_spaces(respell(text)), listener)


def byte_level_words(
    sample: Sequence[bytes], normalizer: tokenizers.normalizers.Normalizer | None, listener: Listener
) -> Words:
    forms = {one: normalizer.normalize_str(one) if normalizer else one for one in characters_of(sample)}
    respell, characters = _Respelling(forms), CharacterKinds()
    characters.learn("".join({*"".join(forms.values())}))

    def cut(raw: Array) -> tuple[Array, Array]:
        text = respell(raw) if normalizer else raw
        bounds = np.empty((len(text), 2), np.int64)
        return text, bounds[: _list_byte_level_words(text, characters.kinds, bounds)]

    return count_words(sample, cut, listener)


def unspaced_runs(sample: Sequence[bytes], listener: Listener) -> Words:
    """Count what stands between ASCII's white space, with the space before it if there is one."""

    def cut(raw: Array) -> tuple[Array, Array]:
        text, bounds = _between_spaces(raw)
        bounds[:, 0] -= text[np.maximum(bounds[:, 0] - 1, 0)] == _SPACE
        return text, bounds

    return count_words(sample, cut, listener)


def _between_spaces(text: Array) -> tuple[Array, Array]:
    return text, np.flatnonzero(np.diff(text > _SPACE, prepend=False, append=False)).reshape(-1, 2)


class _Respelling:
    """Replaces each character of a text with its form, which may be empty or several."""

    def __init__(self, forms: Mapping[str, str]) -> None:
        codes, encoded = list(map(ord, forms)), [form.encode() for form in forms.values()]
        self._rows = np.zeros(max(codes) + 1, np.uint32)
        self._rows[codes] = np.arange(len(codes))
        self._forms = np.frombuffer(b"".join(encoded), np.uint8)
        self._offsets = offsets_of(np.fromiter(map(len, encoded), np.int64))
        self._longest = lengths_of(self._offsets).max()

    def __call__(self, text: Array) -> Array:
        out = np.empty(len(text) * self._longest, np.uint8)  # What is not written takes no memory.
        return out[: _respell(text, self._rows, self._forms, self._offsets, out)]


@kernel
def _respell(text: Array, rows: Array, forms: Array, offsets: Array, out: Array) -> int:
    """Write the forms of `text` (uint8) to `out`, and return their size. `rows` gives each code point's form."""
    at, written = 0, 0
    while at < len(text):
        code, size = read_character(text, at)
        row = rows[code]
        for index in range(offsets[row], offsets[row + 1]):
            out[written] = forms[index]
            written += 1
        at += size
    return written


@kernel
def _list_byte_level_words(text: Array, kinds: Array, bounds: Array) -> int:
    """Write the start and the end of each word of `text` (uint8) to `bounds`, and return how many they are."""
    at, count = np.int64(0), 0
    while at < len(text):
        bounds[count, 0] = at
        bounds[count, 1] = at = word_end(text, at, len(text), kinds)
        count += 1
    return count
