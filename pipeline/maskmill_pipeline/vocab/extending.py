"""Adding to a vocabulary the pieces that save most tokens on a sample of text. Every old id stays."""

import itertools
import json
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import tokenizers

from maskmill.errors import InputError
from maskmill.events import Listener, ignore
from maskmill.phrases import Phrase
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.info import ExtensionInfo
from maskmill_pipeline.tokenizing.byte_level.engine import ByteLevelEngine
from maskmill_pipeline.tokenizing.byte_level.merges import BYTE_SPELLINGS
from maskmill_pipeline.vocab.more_merges import more_merges
from maskmill_pipeline.vocab.more_wordpieces import more_wordpieces
from maskmill_pipeline.vocab.words import bert_words, byte_level_words, unspaced_runs

_LONGEST_WORD = 100  # WordPiece knows no longer one.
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
    for word in _word_counts(base, check, ignore):
        words.setdefault(word, 0)  # These too must not be split worse.

    tokenizer = _with_pieces(base, _missing_characters(base, words, size // 2))
    room = size - (tokenizer.vocab_size - base.vocab_size)
    if base.is_wordpiece:
        tokenizer = _with_pieces(tokenizer, more_wordpieces(tokenizer, words, room, listener))
    else:
        merges = more_merges(tokenizer, words, room, listener)
        tokenizer = _with_pieces(tokenizer, list(merges), list(merges.values()))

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


def _word_counts(base: Tokenizer, texts: Sequence[str], listener: Listener) -> dict[str, int]:
    """Count the words as the vocabulary gets them, but for those that are only white space."""
    is_byte_level = ByteLevelEngine.supports(base)
    if is_byte_level and base.backend.normalizer:  # It is NFC, which does not go by single characters.
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    sample = [f"{text}\n".encode() for text in texts]
    if is_byte_level:
        raw = byte_level_words(sample, None, listener).items()
        return {word.decode("latin-1").translate(BYTE_SPELLINGS): count for word, count in raw if not word.isspace()}
    words = Counter[str]()
    if base.has_bert_pipeline:
        words.update({word.decode(): count for word, count in bert_words(sample, base.backend, listener).items()})
    else:
        for run, count in unspaced_runs(sample, listener).items():  # The library sees each distinct run once.
            for word in base.words(run.decode()):
                words[word] += count
    return {word: count for word, count in words.items() if len(word) <= _LONGEST_WORD or not base.is_wordpiece}


def _missing_characters(base: Tokenizer, words: Mapping[str, int], room: int) -> list[str]:
    """Return pieces for the commonest characters that have none. They come first, as they make words unknown."""
    prefix = base.backend.model.continuing_subword_prefix if base.is_wordpiece else ""
    known = set(base.tokens)
    complete = {one for one in set("".join(words)) if one in known and prefix + one in known}
    counts = Counter[str]()
    for word in itertools.filterfalse(complete.issuperset, words):
        for at, character in enumerate(word):
            counts[prefix + character if at else character] += words[word]
    return [piece for piece, count in counts.most_common() if count > 1 and piece not in known][:room]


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
