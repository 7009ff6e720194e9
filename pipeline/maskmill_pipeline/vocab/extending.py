"""Adding to a vocabulary the pieces that save most tokens on a sample of text. Every old id stays."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import tokenizers

from maskmill.errors import InputError
from maskmill.events import Listener, Progress
from maskmill.phrases import Phrase
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.info import ExtensionInfo
from maskmill_pipeline.vocab.more_merges import more_merges
from maskmill_pipeline.vocab.more_wordpieces import more_wordpieces

_LONGEST_WORD = 100  # WordPiece knows no longer one.
_SPACED = re.compile(r" ?\S+")
_CHECKED_EVERY, _MOST_CHECKED = 10, 1 << 20  # The documents and the characters on which the saving is measured.
_PREFERENCE = 1e-4  # Of a new Unigram piece over the pieces that it joins: too little to change any other choice.


def require_extendable(base: Tokenizer, name: str) -> None:
    model = base.definition["model"]
    has_affixes = model["type"] == "BPE" and (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
    if base.alphabet != "text" or has_affixes or model["type"] not in ("WordPiece", "BPE", "Unigram"):
        raise InputError(
            f"{name} cannot be extended. WordPiece, Unigram and plain BPE for text can.",
            Phrase("Leave {extend} out, and give the model the new vocabulary with {transplant_vocab}."),
        )


def extended(base: Tokenizer, sample: Sequence[str], size: int, listener: Listener) -> tuple[Tokenizer, ExtensionInfo]:
    """Return the tokenizer with up to `size` more pieces, and what they save on text that had no say in them."""
    checked, length = set(), 0
    for number in range(_CHECKED_EVERY - 1, len(sample), _CHECKED_EVERY):
        if length < _MOST_CHECKED:
            checked.add(number)
            length += len(sample[number])
    words = _word_counts(base, [text for number, text in enumerate(sample) if number not in checked], listener)
    check = [sample[number] for number in sorted(checked)] or sample
    words.update(dict.fromkeys(_word_counts(base, check, listener), 0))  # These too must not be split worse.

    tokenizer = _with_pieces(base, _missing_characters(base, words, size // 2))
    room = size - (tokenizer.vocab_size - base.vocab_size)
    if base.is_wordpiece:
        tokenizer = _with_pieces(tokenizer, more_wordpieces(tokenizer, words, room, listener))
    else:
        merges = more_merges(tokenizer, words, room, listener)
        tokenizer = _with_pieces(tokenizer, list(dict.fromkeys(map("".join, merges))), merges)

    (before, unknown_before), (after, unknown_after) = _token_counts(base, check), _token_counts(tokenizer, check)
    return tokenizer, ExtensionInfo(
        **dict(tokenizer.info),
        added=tokenizer.vocab_size - base.vocab_size,
        tokens_before=before,
        tokens_after=after,
        unknown_before=unknown_before,
        unknown_after=unknown_after,
        is_held_out=bool(checked),
    )


def _word_counts(base: Tokenizer, texts: Sequence[str], listener: Listener) -> Counter[str]:
    """Count the words as the vocabulary gets them. Each distinct run between spaces is normalised only once."""
    runs, words, total, done = Counter[str](), Counter[str](), sum(map(len, texts)), 0
    for text in texts:
        runs.update(_SPACED.findall(text))
        listener(Progress("Counting words", done := done + len(text), total, "bytes"))
    for run, count in runs.items():
        for word in base.words(run):
            if len(word) <= _LONGEST_WORD or not base.is_wordpiece:
                words[word] += count
    return words


def _missing_characters(base: Tokenizer, words: Counter[str], room: int) -> list[str]:
    """Return pieces for the commonest characters that have none. They come first, as they make words unknown."""
    prefix = base.backend.model.continuing_subword_prefix if base.is_wordpiece else ""
    counts = Counter[str]()
    for word, count in words.items():
        for at, character in enumerate(word):
            counts[prefix + character if at else character] += count
    missing = (piece for piece, count in counts.most_common() if count > 1 and base.backend.token_to_id(piece) is None)
    return list(missing)[:room]


def _with_pieces(base: Tokenizer, pieces: Sequence[str], merges: Sequence[tuple[str, str]] = ()) -> Tokenizer:
    """Append pieces to the vocabulary. Tokens that were added beside it move into it, so that their ids stay."""
    model: dict[str, Any] = dict(base.definition["model"])
    tokens = [*base.tokens, *pieces]
    if model["type"] == "Unigram":
        scores = dict(model["vocab"])
        lowest = min(scores.values())
        for left, right in merges:
            scores.setdefault(left + right, scores[left] + scores[right] + _PREFERENCE)
        model["vocab"] = [[token, scores.get(token, lowest)] for token in tokens]
    else:
        model["vocab"] = {token: index for index, token in enumerate(tokens) if token}
    if model["type"] == "BPE":
        model["merges"] = [*model["merges"], *merges]
    backend = tokenizers.Tokenizer.from_str(json.dumps({**base.definition, "model": model}))
    return Tokenizer(backend, base.special_tokens)


def _token_counts(tokenizer: Tokenizer, texts: Sequence[str]) -> tuple[int, int]:
    """Return how many tokens the texts take, and how many of those are unknown."""
    encoded = [each.ids for each in tokenizer.backend.encode_batch_fast(list(texts), add_special_tokens=False)]
    return sum(map(len, encoded)), sum(ids.count(tokenizer.special_ids.unk) for ids in encoded)
