"""What BERT's normalizer and pre-tokenizer do to each character.

We ask `tokenizers` about a character when it first turns up, so our Unicode version is always the same as its own.
"""

from collections.abc import Iterable

import numpy as np
import tokenizers

from maskmill.tokenizer import Tokenizer

# IN_WORD may normalise to nothing. ALONE is a word by itself, like punctuation and ideographs. IRREGULAR depends on
# its neighbours or grows, and sends its sentence through the library.
UNSEEN, IRREGULAR, SPACE, IN_WORD, ALONE = range(5)
LONGEST_FORM = 15

_CODE_POINTS = 0x110000
_NFD = tokenizers.normalizers.NFD()


class Characters:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._backend = tokenizer.backend
        self._reorders_marks = tokenizer.strip_accents
        self.kinds = np.zeros(_CODE_POINTS, np.uint8)
        # A row is the normalised form's size in bytes, then its UTF-8. Rows never touched take no memory.
        self.forms = np.zeros((_CODE_POINTS, 1 + LONGEST_FORM), np.uint8)
        self.learn(map(chr, range(128)))

    def learn(self, characters: Iterable[str]) -> None:
        for character in characters:
            if self.kinds[ord(character)] == UNSEEN:
                kind, form = self._classify(character)
                self.kinds[ord(character)] = kind
                self.forms[ord(character), : 1 + len(form)] = (len(form), *form)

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
        # The encoder counts on at most one token for each byte of text.
        grows = len(form) > len(character.encode()) or len(form.encode()) > LONGEST_FORM
        if grows or (self._reorders_marks and any(map(_can_be_reordered, form))):
            return IRREGULAR, b""
        return kind, form.encode()


def words_of(backend: tokenizers.Tokenizer, text: str) -> list[str]:
    return [word for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(text))]


def _can_be_reordered(character: str) -> bool:
    """Whether NFD moves it past the mark of the highest combining class, or the lowest past it."""
    probe = f"\u0345{character}\u0334"
    return bool(_NFD.normalize_str(probe) != probe)
