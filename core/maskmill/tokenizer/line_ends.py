"""What a tokenizer makes of a line end, found by trying it on two words."""

from dataclasses import dataclass

from maskmill.tokenizer.base import Tokenizer


@dataclass(frozen=True)
class LineEnds:
    """How a tokenizer treats a line end, which decides how a document's lines must be given to it."""

    are_tokens: bool  # A line end has a token of its own, as in byte-level BPE.
    are_spaces: bool  # It gives the ids that a space gives, as in WordPiece.
    lines_stay_apart: bool  # Lines that are encoded one by one do not run into each other.

    @staticmethod
    def of(tokenizer: Tokenizer) -> "LineEnds":
        word, unknown = _known_word(tokenizer), tokenizer.special_ids.unk
        alone, spaced, broken, glued = (
            _ids(tokenizer, text) for text in (word, f"{word} {word}", f"{word}\n{word}", word + word)
        )
        return LineEnds(
            are_tokens=broken not in (spaced, glued) and broken.count(unknown) <= spaced.count(unknown),
            are_spaces=broken == spaced,
            lines_stay_apart=alone + alone == spaced,
        )

    @property
    def are_understood(self) -> bool:
        """Whether line ends can stay. If not, they would be dropped or unknown, so the tokenizer gets spaces."""
        return self.are_tokens or self.are_spaces

    @property
    def need_whole_documents(self) -> bool:
        """Whether encoding a document line by line would give other ids than encoding it whole."""
        return self.are_tokens or not self.lines_stay_apart


def _ids(tokenizer: Tokenizer, text: str) -> list[int]:
    return list(tokenizer.backend.encode(text, add_special_tokens=False).ids)


def _known_word(tokenizer: Tokenizer) -> str:
    """Return a word that the tokenizer encodes without an unknown token."""
    words = (tokenizer.backend.decode([int(index)]).strip() for index in tokenizer.ordinary_ids)
    known = (word for word in words if word.isalpha() and tokenizer.special_ids.unk not in _ids(tokenizer, word))
    return next(known, "a")
