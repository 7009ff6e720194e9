"""Tables of the normal forms of the text met so far.

Text is normalised a unit at a time. A unit is a character with all the joining ones after it, such as its accents, so
its form does not depend on its neighbours.

Forms are written as the stream holds them. That is normalised UTF-8, with the four bytes below, which UTF-8 never has.
"""

import re
from typing import NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.tokenizing.trie import build_trie
from maskmill_pipeline.tokenizing.unigram.asking import Normalizer
from maskmill_pipeline.tokenizing.unigram.steps import Steps
from maskmill_pipeline.tokenizing.unseen import CODE_POINTS

CUT = 0xFC  # A line or a sentence ends here.
INNER_MARKER = 0xFD
MARKER = 0xFE  # The marker as the start of a word.
START = 0xFF  # A word starts, and is given the marker if the tokenizer prepends one.

# A PLAIN character is its own form, or has one in `ascii_forms`. A LISTED one is looked up as a unit.
PLAIN, LISTED, JOINING, LINE_END = range(1, 5)
LONGEST_UNIT = 128  # In bytes.

_MOST_UNIT_BYTES = 1 << 18
_WHITESPACE = re.compile(r"[^\S\x1c-\x1f]")  # Unicode's, which Python extends.


class Tables(NamedTuple):
    kinds: Array  # uint8 [CODE_POINTS]
    ascii_forms: Array  # uint8 [256]: 0 but for the PLAIN characters of ASCII
    units: Array  # A trie, whose tokens index the next two.
    form_offsets: Array  # int64 [units + 1]. An irregular unit's form is empty.
    is_stripped: Array  # bool [units]: whether the tokenizer may remove some of it at either end of a line
    forms: Array  # uint8
    strips_lines: bool
    folded: int  # The byte whose runs count as one, or 0.


class Forms:
    def __init__(self, steps: Steps, whole_pieces: bool) -> None:
        self._steps, self._normalizer = steps, Normalizer(steps.local)
        self._space = START if steps.drops_whitespace else MARKER if steps.splits else INNER_MARKER
        self.kinds, self._ascii_forms = np.zeros(CODE_POINTS, np.uint8), np.zeros(256, np.uint8)
        self.learn_characters(bytes(range(128)).decode())
        if not whole_pieces:
            self.kinds[LF], self._ascii_forms[LF] = LINE_END, 0
        self._forget_units()

    def learn_characters(self, characters: str) -> None:
        if not characters:
            return
        answers = self._normalizer.ask(list(characters))
        codes = np.frombuffer(characters.encode("utf-32-le"), "<u4")
        self.kinds[codes] = PLAIN
        for index, (character, form) in enumerate(zip(characters, answers.forms, strict=True)):
            if index in answers.joining:
                self.kinds[codes[index]] = JOINING
            elif index in answers.irregular or (index in answers.blank and character != " "):
                self.kinds[codes[index]] = LISTED
            elif character.isascii() and len(written := self._written(form)) == 1:
                self._ascii_forms[codes[index]] = written[0]
            elif character.isascii() or form != character or form == self._steps.marker:
                self.kinds[codes[index]] = LISTED

    def learn_units(self, units: list[str]) -> bool:
        """Add units that the tables lack. Return False if there are none, or no room for them."""
        if not units or self._is_full:
            return False
        answers = self._normalizer.ask(units)
        for index, (unit, form) in enumerate(zip(units, answers.forms, strict=True)):
            joins_unseen = index in answers.joining and self.kinds[ord(unit[0])] != JOINING
            self._forms.append(b"" if joins_unseen or index in answers.irregular else self._written(form))
            self._is_stripped.append(self._steps.strips_lines and index in answers.blank)
        self._units += units
        self._build_tables()
        return True

    def make_room(self) -> None:
        """Forget all units if no more fit, so that memory is bounded."""
        if self._is_full:
            self._forget_units()

    def _forget_units(self) -> None:
        self._units: list[str] = []
        self._forms: list[bytes] = []
        self._is_stripped: list[bool] = []
        self._build_tables()

    def _build_tables(self) -> None:
        self._is_full = len("".join(self._units).encode()) > _MOST_UNIT_BYTES
        self.tables = Tables(
            self.kinds,
            self._ascii_forms,
            build_trie(self._units),
            form_offsets=offsets_of(np.fromiter(map(len, self._forms), np.int64)),
            is_stripped=np.array(self._is_stripped, np.bool_),
            forms=np.frombuffer(b"".join(self._forms), np.uint8).copy(),
            strips_lines=self._steps.strips_lines,
            folded=self._space if self._steps.folds_spaces else 0,
        )

    def _written(self, form: str) -> bytes:
        """Return a normal form as the stream holds it."""
        steps, marker = self._steps, self._steps.marker.encode()
        data = (_WHITESPACE.sub(" ", form) if steps.drops_whitespace else form).encode()
        if steps.splits:
            data = data.replace(marker, bytes([START]) + marker)
        return data.replace(b" ", bytes([self._space]))
