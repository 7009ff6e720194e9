"""What BERT's normalizer and pre-tokenizer do to each character.

We ask `tokenizers` about a character when it first turns up, so our Unicode version is always the same as its own.
"""

import re

import numpy as np
import tokenizers

from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.tokenizing.unseen import CODE_POINTS

# IN_WORD may normalise to nothing. ALONE is a word by itself, like punctuation and ideographs. IRREGULAR depends on
# its neighbours or grows, and sends its sentence through the library.
IRREGULAR, SPACE, IN_WORD, ALONE = range(1, 5)
LONGEST_FORM = 15

_IDEOGRAPHS = re.compile("[\u4e00-\u9fff]+")  # The common ones. Each has three bytes.
_NFD = tokenizers.normalizers.NFD()


class Characters:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._backend = tokenizer.backend
        self._reorders_marks = tokenizer.strip_accents
        self.kinds = np.zeros(CODE_POINTS, np.uint8)
        # A row is the normalised form's size in bytes, then its UTF-8. Rows never touched take no memory.
        self.forms = np.zeros((CODE_POINTS, 1 + LONGEST_FORM), np.uint8)
        self.learn(bytes(range(128)).decode())

    def learn(self, characters: str) -> None:
        ideographs = "".join(_IDEOGRAPHS.findall(characters))
        if ideographs and self._only_sets_apart(ideographs):  # They come in thousands, so one question settles all.
            codes = np.frombuffer(ideographs.encode("utf-32-le"), "<u4")
            self.kinds[codes], self.forms[codes, 0] = ALONE, 3
            self.forms[codes, 1:4] = np.frombuffer(ideographs.encode(), np.uint8).reshape(-1, 3)
            characters = _IDEOGRAPHS.sub("", characters)
        for character in characters:
            kind, form = self._classify(character)
            self.kinds[ord(character)] = kind
            self.forms[ord(character), : 1 + len(form)] = (len(form), *form)

    def _only_sets_apart(self, characters: str) -> bool:
        """Return whether the normalizer just puts spaces round each, and the pre-tokenizer leaves them as they are."""
        is_spaced = self._backend.normalizer.normalize_str(characters) == f" {'  '.join(characters)} "
        words = [word for word, _ in self._backend.pre_tokenizer.pre_tokenize_str(characters)]
        return is_spaced and words == [characters]

    def _classify(self, character: str) -> tuple[int, bytes]:
        match words_of(self._backend, f"a{character}a"):
            case ["a", "a"]:
                return SPACE, b""
            case ["a", form, "a"]:
                kind = ALONE
            case [word]:
                kind, form = IN_WORD, word[1:-1]
            case _:
                return IRREGULAR, b""
        # The engine counts on at most one token for each byte of text.
        grows = len(form) > len(character.encode()) or len(form.encode()) > LONGEST_FORM
        if grows or (self._reorders_marks and any(map(_can_be_reordered, form))):
            return IRREGULAR, b""
        return kind, form.encode()


def words_of(backend: tokenizers.Tokenizer, text: str) -> list[str]:
    return [word for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(text))]


def _can_be_reordered(character: str) -> bool:
    """Return whether NFD moves it past the mark of the highest combining class, or the lowest past it."""
    probe = f"\u0345{character}\u0334"
    return bool(_NFD.normalize_str(probe) != probe)
