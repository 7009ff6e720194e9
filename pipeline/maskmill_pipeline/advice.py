"""Warnings of what would quietly make a worse model."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from maskmill.manifest import Description
from maskmill.specs.data import PrepareSpec
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_files import has_marks, suggested_casing

_MOST_UNKNOWN = 0.02
_MOST_TOKENS_A_WORD = 2.0
_MOST_WORDS_LOSING_MARKS = 0.02
_MOST_DUPLICATES = 0.2
# Each ideograph, kana and punctuation mark counts as a word, and so do five letters of Thai, Lao, Burmese or Khmer.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,5}}|[^\s!-/:-@\[-`{{-~{_UNSPACED}\u2000-\u9fff]+|\S")
_FIX = "Use a tokenizer made for this language, or train one with `maskmill vocab`."


def setting_warnings(spec: PrepareSpec, tokenizer: Tokenizer) -> Iterator[str]:
    wanted = round(spec.max_seq_length * spec.mask_prob)
    if spec.prediction_cap < 0.98 * wanted:
        yield (
            f"--max-predictions {spec.prediction_cap} masks only {spec.prediction_cap / spec.max_seq_length:.1%} of a "
            f"full example, not {spec.mask_prob:.1%}. Raise it to {wanted}, or leave it out."
        )
    if shadowed := [
        str(index + 1) for index, token in enumerate(tokenizer.tokens) if not token and tokenizer.is_wordpiece
    ]:
        yield (
            f"{spec.tokenizer}: {len(shadowed):,} line(s) of the vocabulary are blank or stand again further down "
            f"({', '.join(shadowed[:5])}{', …' * (len(shadowed) > 5)}). The last one's id is used, and no id moves."
        )
    if not spec.is_dna and tokenizer.word_marker != "Ġ":  # Bytes spell every capital.
        is_uncased = suggested_casing(tokenizer.tokens)[0]
        if tokenizer.lowercase and not is_uncased:
            yield "The text is lower-cased, but the vocabulary has capitals. If it is cased, pass --no-lowercase."
        elif is_uncased and not tokenizer.lowercase and spec.lowercase is False:
            yield "The text keeps its case, but the vocabulary has no capitals. If it is uncased, pass --lowercase."


def text_warnings(spec: PrepareSpec, tokenizer: Tokenizer, text: str, tokens: int, unknown: int) -> Iterator[str]:
    """From a sample of the normalised text, and its tokens."""
    words = Counter(_WORD.findall(text))
    if spec.is_dna or not tokens or not words:
        return
    if unknown > _MOST_UNKNOWN * tokens:
        loses_case = not tokenizer.lowercase and text != text.lower() and suggested_casing(tokenizer.tokens)[0]
        fix = "The vocabulary has no capitals: pass --lowercase." if loses_case else _FIX
        yield f"{unknown / tokens:.1%} of the sample's tokens are unknown. {fix}"
    if tokens > _MOST_TOKENS_A_WORD * words.total():
        yield f"A word takes {tokens / words.total():.1f} tokens on average, where 1.1 to 1.6 is usual. {_FIX}"
    if tokenizer.strip_accents:
        marked = Counter({word: count for word, count in words.items() if has_marks(word)})
        if marked.total() > _MOST_WORDS_LOSING_MARKS * words.total():
            word = marked.most_common(1)[0][0][:40]
            bare = "".join(c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
            yield (
                f"Accent stripping changes {marked.total() / words.total():.0%} of the words ({word} becomes {bare}). "
                "Use a vocabulary that has the marks, with --no-strip-accents."
            )
    lines = Counter(text.split("\n"))
    repeated = 1 - sum(len(line) + 1 for line in lines) / (len(text) + 1)
    if repeated > 2 * _MOST_DUPLICATES and not spec.dedup:
        yield (
            f"{repeated:.0%} of the sample is lines that it has already, such as {lines.most_common(1)[0][0][:60]!r}. "
            "Remove them; --dedup drops copies of whole documents."
        )


def corpus_warnings(spec: PrepareSpec, description: Description) -> Iterator[str]:
    """From Scan's counts."""
    if description.duplicate_share >= _MOST_DUPLICATES and not spec.dedup:
        yield f"About {description.duplicate_share:.0%} of the documents are copies of another. --dedup drops them."
