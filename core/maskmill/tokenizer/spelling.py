"""Tokens as text that a person can read. A byte-level token may hold only a part of a character."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from maskmill.tokenizer.base import Tokenizer

PART_OF_A_CHARACTER = "…"
# Byte-level BPE writes a printable byte as its Latin-1 character, and the others as the characters from U+0100 on.
_UNPRINTABLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = {0x100 + number: byte for number, byte in enumerate(_UNPRINTABLE)}
_FALLBACK_BYTE = re.compile(r"<0x([0-9A-F]{2})>")  # SentencePiece's, for characters that it has no piece for.
_STRAY_BYTES = re.compile("[\udc80-\udcff]+")


class Piece(TypedDict):
    """A stretch of an example's text, which is either plain or to be predicted."""

    text: str  # As it was before masking.
    shown: str | None  # What the model sees in its place. None unless it is to be predicted.


class Speller:
    """Turns one tokenizer's ids into text."""

    def __init__(self, tokenizer: Tokenizer | None) -> None:
        """Without a tokenizer, a token is spelled as its id."""
        self._tokens = tokenizer.tokens if tokenizer else None
        self._marker = tokenizer.word_marker if tokenizer else None
        self._literal = {*tokenizer.control_ids, *tokenizer.backend.get_added_tokens_decoder()} if tokenizer else set()

    def token(self, index: int) -> str:
        """Return the vocabulary's own spelling."""
        return self._tokens[index] if self._tokens else str(index)

    def bytes_of(self, index: int) -> bytes:
        """Return a token's UTF-8. Tokens that do not record spaces, as WordPiece's do not, each get one in front."""
        token = self.token(index)
        if not self._marker:
            return f" {token}".encode()
        if index in self._literal:
            return token.encode()
        if self._marker == "Ġ":
            return token.translate(_TO_LATIN_1).encode("latin-1", "backslashreplace")
        byte = _FALLBACK_BYTE.fullmatch(token)
        return bytes.fromhex(byte[1]) if byte else token.replace(self._marker, " ").encode()

    def pieces(self, ids: Sequence[int], originals: Mapping[int, int]) -> list[Piece]:
        """Divide an example into plain text and what is to be predicted. `originals` are the true ids, by position.

        A piece holds whole characters, so a masked part of a character takes the rest of that character with it.
        """
        seen = [self.bytes_of(index) for index in ids]
        true = [self.bytes_of(originals[at]) if at in originals else own for at, own in enumerate(seen)]
        pieces = [Piece(text="", shown=None)]
        for start, stop in _whole_characters(true):
            text = readable(b"".join(true[start:stop]))
            if start == 0 and not self._marker:
                text = text.removeprefix(" ")
            if not any(at in originals for at in range(start, stop)):
                pieces[-1]["text"] += text
                continue
            shown = readable(b"".join(seen[start:stop]))
            if text.startswith(" ") and text.strip(" "):  # The space before a word reads better outside the mark.
                pieces[-1]["text"] += " "
                text, shown = text[1:], shown.removeprefix(" ") or shown
            pieces += [Piece(text=text, shown=shown), Piece(text="", shown=None)]
        return [piece for piece in pieces if piece["text"] or piece["shown"]]


def as_byte_level(content: bytes) -> str:
    """Return bytes as byte-level BPE spells them."""
    return content.decode("latin-1").translate({byte: code for code, byte in _TO_LATIN_1.items()})


def readable(content: bytes) -> str:
    """Decode UTF-8 in which some characters may have been cut."""
    return _STRAY_BYTES.sub(PART_OF_A_CHARACTER, content.decode(errors="surrogateescape"))


def _whole_characters(tokens: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the bounds of the shortest runs of tokens that end where a character does."""
    start = 0
    for at in range(1, len(tokens) + 1):
        continues = at < len(tokens) and b"\x80" <= tokens[at][:1] < b"\xc0" and not tokens[at - 1][-1:].isascii()
        if not continues:
            yield start, at
            start = at
