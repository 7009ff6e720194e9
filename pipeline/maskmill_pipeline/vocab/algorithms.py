"""Training each kind of vocabulary: its words, its first tokens, and the tokenizer that the merges make."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tokenizers

from maskmill.events import Listener
from maskmill.numeric.arrays import Array, lengths_of, offsets_of
from maskmill.specs.data import VocabSpec
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.kinds import BERT_SPECIAL_TOKENS, ROBERTA_SPECIAL_TOKENS, byte_level_bpe, dna_bpe, wordpiece
from maskmill_pipeline.corpus.reading import Purpose
from maskmill_pipeline.stages.fitness import empty_corpus
from maskmill_pipeline.tokenizing.byte_level.merges import BYTE_SPELLINGS
from maskmill_pipeline.tokenizing.wordpiece.characters import words_of
from maskmill_pipeline.vocab.counting import Words
from maskmill_pipeline.vocab.merging import learn_merges
from maskmill_pipeline.vocab.pairs import GAP
from maskmill_pipeline.vocab.words import bert_words, byte_level_words, unspaced_runs

_CONTINUATION = "##"
_ALPHABET_SHARE = 0.75  # The most of a WordPiece vocabulary that single characters take.


def _train_wordpiece(sample: Sequence[bytes], spec: VocabSpec, listener: Listener) -> Tokenizer:
    casing, specials = (bool(spec.lowercase), bool(spec.strip_accents)), list(BERT_SPECIAL_TOKENS.values())
    backend = wordpiece(_numbered(specials), BERT_SPECIAL_TOKENS, *casing).backend
    words = bert_words(sample, backend, listener)
    if not len(words.counts):
        raise empty_corpus(spec.inputs)
    codes = np.frombuffer(words.text.tobytes().decode().encode("utf-32-le"), "<u4")
    offsets = offsets_of(np.add.reduceat(words.text & 0xC0 != 0x80, words.offsets[:-1], dtype=np.int32))
    frequencies = np.bincount(codes, np.repeat(words.counts, lengths_of(offsets)))
    tokens = [*specials, *_alphabet(backend, frequencies, spec.size - len(specials))]

    ids = _character_ids(tokens, len(frequencies), _CONTINUATION)[codes]
    ids[offsets[:-1]] = _character_ids(tokens, len(frequencies), "")[codes[offsets[:-1]]]
    merges = learn_merges(tokens, ids, offsets, words.counts, spec.size - len(tokens), listener, _CONTINUATION)
    return wordpiece(_numbered([*tokens, *merges]), BERT_SPECIAL_TOKENS, *casing)


def _alphabet(backend: tokenizers.Tokenizer, frequencies: Array, room: int) -> list[str]:
    """Return the commonest characters, and the forms that continue a word for those that can."""
    starts, continuations = list[str](), list[str]()
    seen = np.flatnonzero(frequencies)
    for character in map(chr, seen[np.argsort(-frequencies[seen], kind="stable")]):
        if len(starts) + len(continuations) + 2 > _ALPHABET_SHARE * room:
            break
        starts.append(character)
        if len(words_of(backend, f"a{character}")) == 1:
            continuations.append(_CONTINUATION + character)
    return sorted(starts) + sorted(continuations)


def _character_ids(tokens: Sequence[str], code_points: int, prefix: str) -> Array:
    """Return for each code point the id of its character after `prefix`, or GAP if that is no token."""
    ids = np.full(code_points, GAP, np.int32)
    for index, token in enumerate(tokens):
        if token[:-1] == prefix:
            ids[ord(token[-1])] = index
    return ids


def _train_bpe(sample: Sequence[bytes], spec: VocabSpec, listener: Listener) -> Tokenizer:
    casing = bool(spec.lowercase), bool(spec.strip_accents)
    normalizer = byte_level_bpe(tokenizers.models.BPE(), ROBERTA_SPECIAL_TOKENS, *casing).backend.normalizer
    words = byte_level_words(sample, normalizer, listener)
    model = _bpe(words, ROBERTA_SPECIAL_TOKENS.values(), BYTE_SPELLINGS, spec.size, listener)
    return byte_level_bpe(model, ROBERTA_SPECIAL_TOKENS, *casing)


def _train_dna_bpe(sample: Sequence[bytes], spec: VocabSpec, listener: Listener) -> Tokenizer:
    bases = {ord(base): base for base in "ACGT"}
    model = _bpe(unspaced_runs(sample, listener), BERT_SPECIAL_TOKENS.values(), bases, spec.size, listener)
    model.unk_token = BERT_SPECIAL_TOKENS["unk"]
    return dna_bpe(model)


def _bpe(
    words: Words, specials: Iterable[str], spellings: dict[int, str], size: int, listener: Listener
) -> tokenizers.models.BPE:
    """Return a model that starts from a token for each byte in `spellings`."""
    tokens = [*specials, *sorted(spellings.values())]
    byte_ids = np.full(256, GAP, np.int16)
    byte_ids[list(spellings)] = [tokens.index(token) for token in spellings.values()]
    merges = learn_merges(tokens, byte_ids[words.text], words.offsets, words.counts, size - len(tokens), listener)
    return tokenizers.models.BPE(_numbered([*tokens, *merges]), list(merges.values()))


def _numbered(tokens: Iterable[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(tokens)}


class Algorithm(NamedTuple):
    train: Callable[[Sequence[bytes], VocabSpec, Listener], Tokenizer]
    purpose: Purpose


ALGORITHMS = {
    "wordpiece": Algorithm(_train_wordpiece, Purpose()),
    # It has tokens for white space, and should learn those of indentation and blank lines.
    "bpe": Algorithm(_train_bpe, Purpose(keep_layout=True)),
}
DNA_BPE = Algorithm(_train_dna_bpe, Purpose.of("dna"))
