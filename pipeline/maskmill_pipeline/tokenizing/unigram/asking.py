"""Asking `tokenizers` what a normalizer makes of short texts, and whether that depends on their neighbours.

So our Unicode version is always the same as its own, and so are its quirks. SentencePiece's character map has the
most: a grapheme of under six bytes is replaced whole, by the rule for its shortest prefix that has one, and a longer
grapheme character by character.
"""

import functools
import itertools
import json
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import tokenizers

from maskmill_pipeline.tokenizing.unigram.steps import Step

_SEPARATOR = "\0"  # No step changes it, and it ends a grapheme.
_LATER_JAMO = re.compile("[\u1160-\u11ff]")  # NFC joins these vowels and final consonants to the syllable before.
# Texts whose grapheme may go on into the next character, though that is no mark: jamo, an emoji with its joiner, and
# an Indic consonant with its virama. The last two stand for what may go on from a text.
_NEIGHBOURS = [("\u1100", ""), ("\u1161", ""), ("😀\u200d", ""), ("क्", ""), ("", "😀"), ("", "क")]
_first = operator.itemgetter(slice(1))


@dataclass(frozen=True)
class Answers:
    """The normal forms of some texts, and sets of indices among those."""

    forms: list[str]
    joining: set[int]  # It may change the text before it, or be changed by that.
    irregular: set[int]  # Only the library knows its form or its tokens' offsets, wherever it stands.
    blank: set[int]  # At some step it starts or ends with white space.


class Normalizer:
    def __init__(self, steps: list[Step]) -> None:
        self._steps = [(step, _loaded(step)) for step in steps]

    def ask(self, texts: list[str]) -> Answers:
        """Normalise each text by itself. They come in thousands, so each question is put for all at once."""
        joining, irregular = set[int](), set[int]()
        stages = [[text.replace(_SEPARATOR, "\r") for text in texts]]  # Which makes it irregular too.
        for step, normalizer in self._steps:
            before, firsts = stages[-1], list(map(_first, stages[-1]))
            after = _each(normalizer, before)
            # What vanishes may let its neighbours meet. At a line's start, it shifts the library's offsets.
            vanishing = _where(operator.not_, after if firsts == before else _each(normalizer, firsts))
            joining |= vanishing
            irregular |= vanishing | _where(operator.not_, after)
            if step["type"] == "Precompiled":
                irregular.update(_with_unsure_graphemes(normalizer, before))
            elif step["type"] in ("NFC", "NFKC"):
                joining |= _where(_LATER_JAMO.match, before) | _where(_LATER_JAMO.match, after)
            elif step["type"] == "Replace":
                joining |= _where(step["pattern"]["String"][1:].__contains__, firsts)
            if after != before:
                stages.append(after)

        extending, leading = _grapheme_parts("".join(map("".join, stages)))
        blank = set[int]()
        for stage in stages:
            joining |= _where(extending.__contains__, map(_first, stage))
            irregular |= _where(operator.not_, map(leading.isdisjoint, stage))
            blank |= _where(operator.ne, stage, map(str.strip, stage))
        return Answers(stages[-1], joining, irregular, blank)


def _loaded(step: Step) -> tokenizers.normalizers.Normalizer:
    normalizer = tokenizers.normalizers.Sequence([])
    normalizer.__setstate__(json.dumps(step).encode())
    return normalizer


def _each(normalizer: tokenizers.normalizers.Normalizer, texts: list[str]) -> list[str]:
    return str(normalizer.normalize_str(_SEPARATOR.join(texts))).split(_SEPARATOR) if texts else []


def _where(condition: Callable[..., object], *arguments: Iterable[object]) -> set[int]:
    """Return the indices at which the condition holds."""
    return set(itertools.compress(itertools.count(), map(condition, *arguments)))


def _with_unsure_graphemes(character_map: tokenizers.normalizers.Normalizer, texts: list[str]) -> Iterator[int]:
    """Yield the texts that the map treats otherwise inside a longer grapheme, or whose first grapheme it removes."""
    indices = [index for index, text in enumerate(texts) if len(text) > 1]
    several = [texts[index] for index in indices]
    forms = _each(character_map, several)
    for before, after in _NEIGHBOURS:
        left, right = _each(character_map, [before, after])
        together = _each(character_map, [before + text + after for text in several])
        yield from (i for i, form, whole in zip(indices, forms, together, strict=True) if whole != left + form + right)
    for size in (2, 3):
        starts = _each(character_map, [text[:size] for text in several])
        yield from (index for index, start in zip(indices, starts, strict=True) if not start)


def _grapheme_parts(text: str) -> tuple[set[str], set[str]]:
    """Return its characters that go on with any grapheme before them, and those that take the next character in."""
    characters = list(set(text))
    probes = _each(_dropping_marks_of_a(), [f"a{character}a\u0301" for character in characters])
    extending = {characters[index] for index in _where("aa".__eq__, probes)}
    leading = {characters[index] for index in _where(str.endswith, probes, itertools.repeat("\u0301"))}
    # CR takes a following LF in. It also starts the names that the library engine gives to special tokens.
    return extending, leading | {"\r"}


@functools.cache
def _dropping_marks_of_a() -> tokenizers.normalizers.Normalizer:
    """Return a character map whose one rule keeps "a". By its quirk it drops the rest of that letter's grapheme.

    A map is the size of a double-array trie, the trie's units, and the replacements.
    """
    units, letter, to_leaf = np.zeros(512, "<u4"), ord("a"), 256
    has_leaf, is_leaf = 1 << 8, 1 << 31
    units[letter], units[letter ^ to_leaf] = to_leaf << 10 | has_leaf | letter, is_leaf
    return tokenizers.normalizers.Precompiled(units.nbytes.to_bytes(4, "little") + units.tobytes() + b"a\0")
