"""Warnings of what would quietly make a worse model, and the refusal of what would make none."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from maskmill.corpus.wrapping import wrapped_share
from maskmill.data.manifest import Description
from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting
from maskmill.specs.data import PrepareSpec
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.loading import has_marks, suggested_casing

_MOST_UNKNOWN = 0.02
_MOST_TOKENS_A_WORD = 2.0
_MOST_WORDS_LOSING_MARKS = 0.02
_MOST_DUPLICATES = 0.2
_MOST_WRAPPED = 0.2  # As a share of the lines.
# Each ideograph, kana and punctuation mark counts as a word, and so do five letters of Thai, Lao, Burmese or Khmer.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,5}}|[^\s!-/:-@\[-`{{-~{_UNSPACED}\u2000-\u9fff]+|\S")
_FIX = Phrase(
    "Use a tokenizer made for this language, or train one with `maskmill vocab`; a released model takes that with "
    "{transplant_vocab}.",
    transplant_vocab=True,
)
_MOST_MARKUP = 0.01  # As a share of the characters.
_MARKUP = {
    "HTML or XML tags": (
        r"</[A-Za-z][\w:-]*>|<(br|hr|p|li|td) ?/?>|&#?\w{2,6};"
        r'|<[A-Za-z][\w:-]*(\s+[\w:-]+="[^"<>\n]*")+\s*/?>'
    ),
    "wiki markup": r"\{\{[^{}\n]{1,200}\}\}|\[\[[^\[\]\n]{1,200}\]\]",
    "Markdown links": r"\]\((https?://|\.{0,2}/)[^()\s]{1,200}\)",
    "JSON": r'[{,] ?"\w{1,40}": ?["\[{\d]',
}
_MARKUP_FIXES = {
    "HTML or XML tags": Phrase(
        "If each file is a page, pass {input_format}; else extract the text first", input_format="html"
    ),
    "Markdown links": Phrase(
        "If the files are .md, pass {strip_markup}; else extract the text first", strip_markup=True
    ),
    "JSON": Phrase("If the files are JSON Lines, pass {input_format}", input_format="jsonl"),
}


def setting_warnings(spec: PrepareSpec, tokenizer: Tokenizer) -> Iterator[str]:
    """Warn of settings that have no effect, or that do not suit the tokenizer."""
    wanted = round(spec.max_seq_length * spec.mask_prob)
    if spec.prediction_cap < 0.98 * wanted:
        share, cap = spec.prediction_cap / spec.max_seq_length, Setting("max_predictions", spec.prediction_cap)
        cause = Phrase("{} masks only {:.1%} of a full example, not {:.1%}.", cap, share, spec.mask_prob)
        yield cause + f" Raise it to {wanted}, or leave it out."
    if spec.short_seq_prob != PrepareSpec.model_fields["short_seq_prob"].default and not spec.traits.has_pairs:
        yield Phrase("{short_seq_prob} has no effect, as the {} recipe has no pairs. Leave it out.", spec.recipe)
    if not spec.split_sentences and not spec.traits.has_sentences:
        setting = Setting("split_sentences", False)
        yield Phrase("{} has no effect, as the {} recipe has no sentences. Leave it out.", setting, spec.recipe)
    if tokenizer.is_wordpiece and (lines := [str(at + 1) for at, token in enumerate(tokenizer.tokens) if not token]):
        shown = [*lines[:5], "…"] if len(lines) > 5 else lines
        yield (
            f"{spec.tokenizer}: {len(lines):,} line(s) of the vocabulary are blank or stand again further down "
            f"({', '.join(shown)}). The last one's id is used, and no id moves."
        )
    if spec.traits.is_text and tokenizer.word_marker != "Ġ":  # A byte-level vocabulary can spell any capital.
        is_uncased = suggested_casing(tokenizer.tokens)[0]
        if tokenizer.lowercase and not is_uncased:
            yield "The text is lower-cased, but the vocabulary has capitals. " + Phrase(
                "If it is cased, pass {lowercase}.", lowercase=False
            )
        elif is_uncased and not tokenizer.lowercase and spec.lowercase is False:
            yield "The text keeps its case, but the vocabulary has no capitals. " + Phrase(
                "If it is uncased, pass {lowercase}.", lowercase=True
            )


def require_known_tokens(spec: PrepareSpec, tokenizer: Tokenizer, text: str, unknown_share: float) -> None:
    if unknown_share > spec.max_unknown:
        raise InputError(
            f"{', '.join(spec.inputs[:3])}: {unknown_share:.0%} of the sample's tokens are unknown to "
            f"{spec.tokenizer}, so a model would learn next to nothing.",
            _fix_for_unknown(tokenizer, text) + Phrase(" {max_unknown} raises the limit of {:.0%}.", spec.max_unknown),
        )


def _fix_for_unknown(tokenizer: Tokenizer, text: str) -> str:
    if is_dna(text):
        return Phrase("The text is DNA: pass {tokenizer}.", tokenizer="dna6")
    if tokenizer.is_wordpiece:
        longest = tokenizer.backend.model.max_input_chars_per_word
        if 2 * sum(len(word) for word in _WORD.findall(text) if len(word) > longest) > len(text):
            return f"WordPiece knows no word of over {longest} letters: use `maskmill vocab --algorithm bpe`."
    if not tokenizer.lowercase and text != text.lower() and suggested_casing(tokenizer.tokens)[0]:
        return Phrase("The vocabulary has no capitals: pass {lowercase}.", lowercase=True)
    return _FIX


def is_dna(text: str) -> bool:
    return len(text) > 20 and not re.search(r"[^ACGTUNacgtun\s]", text)


def markup_warnings(text: str) -> Iterator[str]:
    for kind, pattern in _MARKUP.items():
        found = [match[0] for match in re.finditer(pattern, text)]
        if (share := sum(map(len, found)) / max(1, len(text))) > _MOST_MARKUP:
            fix = _MARKUP_FIXES.get(kind, "Extract the text first")
            cause = f"{share:.0%} of the sample is {kind}, such as {found[0][:60]!r}, and would be trained on."
            yield Phrase("{} {}, unless the model is meant to learn that.", cause, fix)


def text_warnings(spec: PrepareSpec, tokenizer: Tokenizer, text: str, tokens: int, unknown: int) -> Iterator[str]:
    """Warn of what a sample of the normalised text shows, given its counts of tokens and of unknown ones."""
    words = Counter(_WORD.findall(text))
    if not spec.traits.is_text or not tokens or not words:
        return
    if unknown > _MOST_UNKNOWN * tokens:
        yield f"{unknown / tokens:.1%} of the sample's tokens are unknown. " + _fix_for_unknown(tokenizer, text)
    yield from markup_warnings(text)
    if spec.traits.has_sentences and not spec.join_lines and (share := wrapped_share(text)) > _MOST_WRAPPED:
        cause = f"The text is hard-wrapped: at least {share:.0%} of the sample's lines end inside a sentence."
        yield Phrase("{} Examples would be cut there, unless you pass {join_lines}.", cause, join_lines=True)
    if tokens > _MOST_TOKENS_A_WORD * words.total():
        yield f"A word takes {tokens / words.total():.1f} tokens on average, where 1.1 to 1.6 is usual. " + _FIX
    if tokenizer.strip_accents:
        marked = Counter({word: count for word, count in words.items() if has_marks(word)})
        if marked.total() > _MOST_WORDS_LOSING_MARKS * words.total():
            word = marked.most_common(1)[0][0][:40]
            bare = "".join(c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
            yield (
                f"Accent stripping changes {marked.total() / words.total():.0%} of the words ({word} becomes {bare}). "
                + Phrase("Use a vocabulary that has the marks, with {strip_accents}.", strip_accents=False)
            )
    lines = Counter(filter(None, map(str.strip, text.split("\n"))))
    repeated = 1 - sum(map(len, lines)) / sum(len(line) * count for line, count in lines.items())
    if repeated > 2 * _MOST_DUPLICATES and not spec.dedup:
        yield (
            f"{repeated:.0%} of the sample is lines that it has already, such as {lines.most_common(1)[0][0][:60]!r}. "
            + Phrase("Remove them; {dedup} drops copies of whole documents.", dedup=True)
        )


def corpus_warnings(description: Description) -> Iterator[str]:
    """Warn of what Scan's exact counts show."""
    if (share := description.duplicate_share) >= _MOST_DUPLICATES and not description.spec["dedup"]:
        yield Phrase("About {:.0%} of the documents are copies of another. {dedup} drops them.", share, dedup=True)
