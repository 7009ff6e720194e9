"""C4's rules for lines, which remove some from a document, and what is counted in those that stay."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import copy, inlined, kernel, load_uint64
from maskmill_pipeline.cleaning.characters import SPACE, entry_at, stripped, table_for
from maskmill_pipeline.cleaning.texts import Texts, line_end
from maskmill_pipeline.cleaning.web.counts import is_ellipsis
from maskmill_pipeline.cleaning.web.words import IS_FULL_STOP, IS_PLAIN, Words, judged_end, split_words
from maskmill_pipeline.corpus.text.lines import LF

_EDITS = ("long_word_lines", "unended_lines", "few_word_lines", "javascript_lines", "policy_lines", "citations")
_LONG_WORD, _UNENDED, _FEW_WORDS, _JAVASCRIPT, _POLICY, _CITATION = range(len(_EDITS))
_LOREM_IPSUM, _CURLY_BRACKET, _STAYS = 6, 7, -1
# Sentences and words are counted only until there are enough for their rules.
TRIM_COUNTS = np.dtype(
    [
        *((name, "<i8") for name in ("lorem_ipsum", "curly_brackets", "sentences", "words")),
        ("edits", "<i8", (len(_EDITS),)),
    ]
)

_POLICIES = ("terms of use", "privacy policy", "cookie policy", "uses cookies", "use of cookies", "use cookies")
_SOUGHT = {"lorem ipsum": _LOREM_IPSUM, "javascript": _JAVASCRIPT, **dict.fromkeys(_POLICIES, _POLICY)}
_PHRASES = np.array([*_SOUGHT], "S20").view(np.uint8).reshape(-1, 20)  # Each is ended by a 0.
_MEANINGS = np.array([*_SOUGHT.values()])
_CITATIONS = np.array(["[edit]", "[citation needed]"], "S20").view(np.uint8).reshape(-1, 20)
_SMALL, _SPREAD, _SLOT_SHIFT = np.uint64(0x2020202020202020), np.uint64(0x9E3779B97F4A7C15), np.uint64(52)
# By a hash of eight bytes in small letters, whether a phrase may start with them.
_MAY_START = np.zeros(1 << 12, np.bool_)
_MAY_START[np.ascontiguousarray(_PHRASES[:, :8]).view("<u8") * _SPREAD >> _SLOT_SHIFT] = True


class _Rules(NamedTuple):
    longest_word: int
    line_words: int
    citations: bool
    unended_lines: bool
    javascript_lines: bool
    policy_lines: bool
    enough_sentences: int
    enough_words_a_line: float


def trim(texts: Texts, lines: Array, is_english: Array, limits: Mapping[str, float | None]) -> tuple[Texts, Array]:
    """Return the documents with the English ones trimmed, and their TRIM_COUNTS. `lines` counts their filled lines."""
    longest, per_word = limits["longest_word"], limits["max_lines_a_word"]
    rules = _Rules(
        1 << 40 if longest is None else int(longest),
        math.ceil(limits["line_words"] or 0),
        *(bool(limits[name]) for name in ("citations", "unended_lines", "javascript_lines", "policy_lines")),
        math.ceil(limits["min_sentences"] or 0),
        0.0 if per_word is None else 1 / max(per_word, 1e-9),
    )  # type: ignore[call-arg]
    out, offsets = np.empty(len(texts.own_data) + 1, np.uint8), np.zeros(len(texts) + 1, np.int64)
    counts, words = np.zeros(len(texts), TRIM_COUNTS), Words.room_for(int(texts.sizes.max(initial=0)) + 1)
    lines = np.where(is_english, lines, 0)
    _trim(texts.data, texts.offsets, table_for(texts.own_data), rules, lines, words, out, offsets, counts)
    return Texts(out, offsets), counts


def edits_of(counts: Array) -> Counter[str]:
    totals = counts["edits"].sum(axis=0).tolist()
    return Counter({f"removed_{name}": total for name, total in zip(_EDITS, totals, strict=True)})


@kernel
def _trim(
    data: Array,
    offsets: Array,
    table: Array,
    rules: _Rules,
    lines: Array,
    words: Words,
    out: Array,
    out_offsets: Array,
    counts: Array,
) -> None:
    """Copy the lines that stay to `out`, stripped. A document for which `lines` has 0 is copied as it is."""
    written = np.int64(0)
    for document in range(len(counts)):
        text, own = data[offsets[document] : offsets[document + 1]], counts[document]
        first, start = written, np.int64(0)
        if not lines[document]:
            copy(out, written, text, 0, len(text))
            written, start = written + len(text), np.int64(len(text))
        while start < len(text):
            end = line_end(text, start)
            left, right = stripped(text, start, end, table)
            line, start = text[left:right], end + 1
            size, citations = _copy_without_citations(line, rules.citations, out[written:])
            found = _phrases_in(out[written : written + size])
            cause = _cause_to_remove(line, out[written : written + size], found, table, rules)
            if cause not in (_LONG_WORD, _UNENDED, _FEW_WORDS):
                own["lorem_ipsum"] += found >> _LOREM_IPSUM & 1
                own["curly_brackets"] += cause != _JAVASCRIPT and found >> _CURLY_BRACKET & 1 != 0
            if cause != _STAYS:
                own["edits"][cause] += left < right
                continue
            own["edits"][_CITATION] += citations
            if own["sentences"] < rules.enough_sentences or own["words"] < rules.enough_words_a_line * lines[document]:
                count = split_words(text[left : judged_end(text, left, right)], table, words)
                own["words"] += count
                own["sentences"] += _count_sentences(words.kinds[:count])
            if size or written > first:
                out[written + size] = LF
                written += size + 1
        while lines[document] and written > first and out[written - 1] <= 0x20:
            written -= 1
        out_offsets[document + 1] = written


@inlined
def _cause_to_remove(line: Array, uncited: Array, found: int, table: Array, rules: _Rules) -> int:
    count, length, at = 0, 0, np.int64(0)
    while at < len(line) and (count < rules.line_words or len(line) > rules.longest_word):
        entry, size = entry_at(line, at, table)
        length = 0 if entry & SPACE else length + 1
        if length > rules.longest_word:
            return _LONG_WORD
        count, at = count + (length == 1), at + size
    if rules.unended_lines:
        is_ended = len(uncited) and uncited[-1] in (0x2E, 0x3F, 0x21, 0x22, 0x27)  # . ? ! " '
        if not is_ended or is_ellipsis(uncited, len(uncited) - 3):
            return _UNENDED
    if count < rules.line_words:
        return _FEW_WORDS
    if rules.javascript_lines and found >> _JAVASCRIPT & 1:
        return _JAVASCRIPT
    return _POLICY if rules.policy_lines and found >> _POLICY & 1 else _STAYS


@inlined
def _size_of_match(text: Array, at: Any, phrase: Array, small: int) -> int:
    """Return the phrase's size if the text has it here, and else 0. With 0x20 as `small`, capitals match too."""
    size = 0
    while phrase[size] and at + size < len(text) and text[at + size] | small == phrase[size] | small:
        size += 1
    return 0 if phrase[size] else size


@kernel
def _phrases_in(line: Array) -> int:
    """Return a bit for the meaning of each phrase that the line has, and one for a curly bracket."""
    found = 0
    for at in range(len(line)):
        found |= (line[at] == 0x7B) << _CURLY_BRACKET
    for at in range(len(line) - 7):
        if _MAY_START[(load_uint64(line, at) | _SMALL) * _SPREAD >> _SLOT_SHIFT]:
            for number in range(len(_PHRASES)):
                if _size_of_match(line, at, _PHRASES[number], 0x20):
                    found |= 1 << _MEANINGS[number]
    return found


@kernel
def _copy_without_citations(line: Array, is_on: bool, out: Array) -> tuple[Any, int]:
    """Copy a line to `out` without such marks as [12] and [edit]. Return its new size, and the number of marks."""
    has_bracket = False
    for place in range(len(line)):
        has_bracket |= line[place] == 0x5B
    if not (is_on and has_bracket):
        copy(out, 0, line, 0, len(line))
        return len(line), 0
    at, written, marks = np.int64(0), np.int64(0), 0
    while at < len(line):
        if line[at] == 0x5B:
            end = at + 1
            while end < len(line) and 0x30 <= line[end] <= 0x39:
                end += 1
            size: Any = end + 1 - at if end < len(line) and line[end] == 0x5D else 0
            size = size or _size_of_match(line, at, _CITATIONS[0], 0) or _size_of_match(line, at, _CITATIONS[1], 0)
            if size:
                at, marks = at + size, marks + 1
                continue
        out[written] = line[at]
        at, written = at + 1, written + 1
    return written, marks


@inlined
def _count_sentences(kinds: Array) -> int:
    """A line starts a sentence, and so does the first plain word after a full stop."""
    count, has_ended = int(len(kinds) > 0), False
    for kind in kinds:
        if kind & IS_PLAIN:
            count, has_ended = count + has_ended, False
        elif kind & IS_FULL_STOP:
            has_ended = True
    return count
