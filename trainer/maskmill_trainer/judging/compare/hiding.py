"""Choosing the words that are hidden from all models alike.

The text is cut into passages that fit every model. A word starts and ends where no model is inside a token, so each
model reads its own usual tokens, and all are asked for exactly the same characters.
"""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from maskmill.numeric import draws
from maskmill.specs.recipes import Alphabet
from maskmill.tokenizer.base import Tokenizer
from maskmill_trainer.judging.compare.spelling import Spelling, as_seen_by

_ONE_WORD_IN = 7  # About the 15% that models are trained on.
_FEWEST_GROUPS = 30
_CHARACTERS_A_TOKEN = 4  # For the first cut. What does not fit then is cut again.
# Each character gets a kind: L for a letter or digit, K for katakana, U for one of another script without spaces, M
# for a combining mark, a space, or P for the rest. Of U, two make a word, as a lone character is often half of one.
_WORD = re.compile(r"L[LM]*|K[KM]*|UM*(?:UM*)?|\S")
_SHORTEST_WORDS = {"dna": 6, "protein": 1}
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


class Word(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Passage:
    text: str
    group: int  # Its document. The intervals take groups to be independent.
    spellings: list[Spelling]  # By model.


class Question(NamedTuple):
    """A passage, and the words that are hidden in it together."""

    passage: Passage
    words: list[Word]


class Hider:
    """Makes the questions for some models. `room` is the most tokens in a passage, without the special ones."""

    def __init__(self, tokenizers: Sequence[Tokenizer], room: int, seed: int) -> None:
        self._tokenizers, self._room, self._seed = tokenizers, room, seed
        self.alphabet: Alphabet = next((each.alphabet for each in tokenizers if each.alphabet != "text"), "text")
        self._is_sequence = self.alphabet != "text"
        self._tile = math.lcm(*(each.kmer_size or 1 for each in tokenizers if each.takes_raw_dna))
        self.words_seen = self.words_folded = 0  # The second are those that the models do not all see alike.

    def questions(self, documents: Sequence[str], most_words: int) -> list[Question]:
        """Hide every seventh word of passages in random order. A short text is used again, for its other words."""
        questions, later = [], []
        for passage in self._passages(documents):
            words = self._words(passage)
            first = int(draws.stream(self._seed, "words", passage.text) % _ONE_WORD_IN)
            turns = [words[(first + turn) % _ONE_WORD_IN :: _ONE_WORD_IN] for turn in range(_ONE_WORD_IN)]
            questions.append(Question(passage, turns[0][:most_words]))
            later.append([Question(passage, own) for own in turns[1:]])
            if (most_words := most_words - len(turns[0])) <= 0:
                break
        for passage, words in itertools.chain(*zip(*later, strict=True)):
            if most_words <= 0:
                break
            questions.append(Question(passage, words[:most_words]))
            most_words -= len(words)
        return [question for question in questions if question.words]

    def _passages(self, documents: Sequence[str]) -> Iterator[Passage]:
        """Yield passages in random order. A document that is a large share of the text counts as several groups."""
        size, largest_group = self._room * _CHARACTERS_A_TOKEN, sum(map(len, documents)) / _FEWEST_GROUPS
        stretches, group = [], 0
        for document in documents:
            runs = document.split() if self._is_sequence else [" ".join(document.split())]
            group, filled = group + 1, 0
            for text in (text for run in runs for text in _cut(run, math.ceil(len(run) / size))):
                if filled >= largest_group:
                    group, filled = group + 1, 0
                stretches.append((text, group))
                filled += len(text)
        for number in draws.permutation(draws.stream(self._seed, "passages"), len(stretches)).tolist():
            yield from self._fitted(*stretches[number])

    def _fitted(self, text: str, group: int) -> Iterator[Passage]:
        text = text[: len(text) - len(text) % self._tile]  # Bases that fill no k-mer would be unknown tokens.
        spellings = [Spelling.of(text, tokenizer) for tokenizer in self._tokenizers]
        if (longest := max(len(spelling.ids) for spelling in spellings)) <= self._room:
            yield Passage(text, group, spellings)
        elif len(text) > 1:
            for part in _cut(text, math.ceil(longest / self._room)):
                yield from self._fitted(part, group)

    def _words(self, passage: Passage) -> list[Word]:
        """Return the words that can be hidden. Where a token reaches over a word's end, it takes in the next."""
        text, words = passage.text, []
        inside = {place for spelling in passage.spellings for place in spelling.inner_places()}
        for start, end in self._sequence_words(text, inside) if self._is_sequence else _joined_words(text, inside):
            word = text[start:end]
            if not any(map(str.isalnum, word)):
                continue
            self.words_seen += 1
            # A model that folds case or accents has less to guess in such a word, which is no skill.
            if len({as_seen_by(word, tokenizer) for tokenizer in self._tokenizers}) > 1:
                self.words_folded += 1
            elif all(spelling.tokens_of(start, end) for spelling in passage.spellings):
                words.append(Word(start, end))
        return words

    def _sequence_words(self, text: str, inside: set[int]) -> Iterator[Word]:
        start = 0
        for end in range(len(text) + 1):
            if end - start >= _SHORTEST_WORDS[self.alphabet] and end not in inside:
                yield Word(start, end)
                start = end


def _joined_words(text: str, inside: set[int]) -> Iterator[Word]:
    """Yield the words and the signs of a text, joined wherever one ends `inside` a token."""
    kinds, start, at = "".join(map(_kind_of, text)), None, 0
    while found := _WORD.search(kinds, at):
        start, at = found.start() if start is None else start, found.end()
        while at in inside and kinds[at] == "U":  # There the tokens know better than we do where a word ends.
            at += 1
        if at not in inside:
            yield Word(start, at)
            start = None


@functools.lru_cache(1 << 16)
def _kind_of(character: str) -> str:
    if character == " ":
        return " "
    if unicodedata.category(character).startswith("M") or character in "\u200c\u200d":
        return "M"
    if not character.isalnum():
        return "P"
    name = unicodedata.name(character, "")
    if "KATAKANA" in name:
        return "K"
    return "U" if name.startswith(_UNSPACED) else "L"


def _cut(text: str, count: int) -> list[str]:
    """Cut a text into about so many even parts: at a space if one is near, or else at a sign, or else anywhere."""
    places, reach = [0], len(text) // max(1, count) // 4
    for number in range(1, count):
        middle = len(text) * number // count
        kinds = "".join(map(_kind_of, text[middle - reach : middle]))
        after = kinds.rfind(" ") + 1 or kinds.rfind("P") + 1 or reach
        places.append(middle - reach + after)
    parts = (text[start:end].strip() for start, end in itertools.pairwise([*places, len(text)]))
    return [part for part in parts if part]
