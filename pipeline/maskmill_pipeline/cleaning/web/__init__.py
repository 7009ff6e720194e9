"""`--filters web`: the rules of Gopher, C4 and FineWeb, in FineWeb's order.

Each rule holds one measure of a document against a limit. Those for repetition judge every language, and the others
only English.
"""

from collections.abc import Mapping

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.specs.cleaning import DocumentSettings
from maskmill_pipeline.cleaning.language import ENGLISH, identify
from maskmill_pipeline.cleaning.texts import KEPT, ONLY_REMOVED_LINES, REASONS, Texts, Verdict
from maskmill_pipeline.cleaning.web.counts import LONGEST_RUN, LONGEST_TOP_RUN, count_lines, count_words
from maskmill_pipeline.cleaning.web.trimming import edits_of, trim

# A document is English without asking the identifier if it has many common English words and few wide characters.
_ENGLISH_SHARE, _ENGLISH_STOP_WORDS, _MOST_WIDE_BYTES = 0.1, 3, 0.05


def judge(texts: Texts, settings: DocumentSettings) -> Verdict:
    limits, reasons = settings.limits, np.zeros(len(texts), np.uint8)
    short_line = int(limits["short_line"] or 0)
    lines, words = count_lines(texts, short_line), count_words(texts)
    _apply(_repetition(lines, words), limits, reasons, reasons == KEPT)

    is_english = _are_english(texts, words, reasons == KEPT, settings.language)
    _apply(_quality(lines, words), limits, reasons, is_english)

    is_english &= reasons == KEPT
    trimmed, counts = trim(texts, lines["filled"], is_english, limits)
    _apply(_of_trimmed_text(count_lines(trimmed, short_line), counts), limits, reasons, is_english)
    reasons[(reasons == KEPT) & (trimmed.sizes == 0)] = REASONS.index(ONLY_REMOVED_LINES)
    return Verdict(reasons, trimmed, edits_of(counts[reasons == KEPT]))


def _apply(measures: Mapping[str, Array], limits: Mapping[str, float | None], reasons: Array, judged: Array) -> None:
    """Give each `judged` document that has no reason yet the first rule that it breaks."""
    for rule, measure in measures.items():
        if (limit := limits[rule]) is not None:
            breaks = measure < limit if rule.startswith("min_") else measure > limit
            reasons[breaks & judged & (reasons == KEPT)] = REASONS.index(rule)


def _share(part: Array, whole: Array) -> Array:
    return part / np.maximum(whole, 1)


def _repetition(lines: Array, words: Array) -> dict[str, Array]:
    run_text = _share(words["run_text"].T, lines["text"])
    return {
        "max_duplicate_paragraphs": _share(lines["duplicate_paragraphs"], lines["paragraphs"]),
        "max_duplicate_paragraph_text": _share(lines["duplicate_paragraph_text"], lines["text"]),
        "max_duplicate_lines": _share(lines["duplicate"], lines["filled"]),
        "max_duplicate_line_text": _share(lines["duplicate_text"], lines["text"]),
        **{f"max_top_{size}_gram": run_text[size] for size in range(2, LONGEST_TOP_RUN + 1)},
        **{f"max_duplicate_{size}_grams": run_text[size] for size in range(LONGEST_TOP_RUN + 1, LONGEST_RUN + 1)},
    }


def _quality(lines: Array, words: Array) -> dict[str, Array]:
    return {
        **dict.fromkeys(("min_words", "max_words"), words["plain"]),
        **dict.fromkeys(("min_word_length", "max_word_length"), _share(words["plain_text"], words["plain"])),
        "max_hashes": _share(words["hashes"], words["words"]),
        "max_ellipses": _share(words["ellipses"], words["words"]),
        "max_bullet_lines": _share(lines["bulleted"], lines["lines"]),
        "max_ellipsis_lines": _share(lines["trailing_off"], lines["lines"]),
        "min_letter_words": _share(words["with_letters"], words["words"]),
        "min_stop_words": words["stop_words"],
    }


def _of_trimmed_text(lines: Array, counts: Array) -> dict[str, Array]:
    breaks = lines["lines"] - 1
    return {
        "max_lorem_ipsum": counts["lorem_ipsum"],
        "max_curly_brackets": counts["curly_brackets"],
        "min_sentences": counts["sentences"],
        "min_ended_lines": _share(lines["ended"], lines["filled"]),
        "max_short_lines": _share(lines["short"], lines["filled"]),
        "max_trimmed_duplicate_line_text": _share(lines["duplicate_text"], lines["text"] - breaks),
        "max_lines_a_word": _share(breaks, counts["words"]),
    }


def _are_english(texts: Texts, words: Array, is_asked: Array, languages: list[str]) -> Array:
    """Say which of the documents that are asked about are English. Only those in `languages` have come this far."""
    if languages == [ENGLISH] or (languages and ENGLISH not in languages):
        return is_asked & (ENGLISH in languages)
    is_english: Array = is_asked & (_share(words["english"], words["with_letters"]) >= _ENGLISH_SHARE)
    is_english &= (words["stop_words"] >= _ENGLISH_STOP_WORDS) & (
        words["wide_bytes"] <= _MOST_WIDE_BYTES * texts.sizes
    )
    if len(unclear := np.flatnonzero(is_asked & ~is_english)):
        is_english[unclear] = identify(texts, unclear)[0] == ENGLISH
    return is_english
