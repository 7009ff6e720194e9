"""Training a WordPiece or byte-level BPE vocabulary on a bounded sample of the corpus."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import tokenizers

from maskmill.events import Listener, Notice, Progress, ignore
from maskmill.manifest import TokenizerInfo, describe_skips
from maskmill.specs.data import VocabSpec
from maskmill.storage import Folder
from maskmill.tokenizer import Tokenizer
from maskmill.tokenizer_kinds import BERT_SPECIAL_TOKENS, ROBERTA_SPECIAL_TOKENS, byte_level_bpe, wordpiece
from maskmill_pipeline.corpus.files import Input, Span, find_inputs, total_bytes
from maskmill_pipeline.corpus.reading import Reader
from maskmill_pipeline.fitness import empty_corpus
from maskmill_pipeline.tokenizing.characters import words_of

_PIECE_COST = 128  # Bytes that Python spends on keeping a piece.


def train_vocab(spec: VocabSpec, listener: Listener = ignore) -> TokenizerInfo:
    """Write a tokenizer to `spec.out`. The same text and settings give the same one."""
    out = Folder.at(spec.out)
    inputs = find_inputs(spec.inputs, [], spec.out, listener)
    with out.claim():
        out.require_empty(spec.overwrite)
        if not (sample := _sample(inputs, spec, listener)):
            raise empty_corpus(spec.inputs)
        tokenizer = (_train_bpe if spec.algorithm == "bpe" else _train_wordpiece)(sample, spec, listener)
        tokenizer.save(out)
    if tokenizer.vocab_size < spec.size:
        listener(Notice(f"The text supports {tokenizer.vocab_size:,} tokens, fewer than the {spec.size:,} asked for."))
    return tokenizer.info


def _train_wordpiece(sample: Sequence[str], spec: VocabSpec, listener: Listener) -> Tokenizer:
    casing = bool(spec.lowercase), bool(spec.strip_accents)
    specials = {token: index for index, token in enumerate(BERT_SPECIAL_TOKENS.values())}
    backend = wordpiece(specials, BERT_SPECIAL_TOKENS, *casing).backend
    alphabet, continuations = _alphabet(backend, sample, spec.size - len(specials))
    if not alphabet:
        raise empty_corpus(spec.inputs)
    trainer = tokenizers.trainers.WordPieceTrainer(
        vocab_size=spec.size,
        min_frequency=2,
        # Left to itself, the trainer numbers these in hash order, and breaks ties between merges by number.
        special_tokens=[*specials, *alphabet, *continuations],
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    backend.train_from_iterator(_reported(sample, listener), trainer)
    return wordpiece(backend.get_vocab(with_added_tokens=False), BERT_SPECIAL_TOKENS, *casing)


def _train_bpe(sample: Sequence[str], spec: VocabSpec, listener: Listener) -> Tokenizer:
    casing = bool(spec.lowercase), bool(spec.strip_accents)
    backend = byte_level_bpe(tokenizers.models.BPE(), ROBERTA_SPECIAL_TOKENS, *casing).backend
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=spec.size,
        min_frequency=2,
        special_tokens=list(ROBERTA_SPECIAL_TOKENS.values()),
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # Lines are encoded one by one, so no token should hold a line end.
    backend.train_from_iterator((text.split("\n") for text in _reported(sample, listener)), trainer)
    return byte_level_bpe(backend.model, ROBERTA_SPECIAL_TOKENS, *casing)


def _sample(inputs: Sequence[Input], spec: VocabSpec, listener: Listener) -> list[str]:
    """The distinct pieces with the lowest hashes: uniform over the whole corpus, however its files are ordered."""
    reader, total, done = Reader(spec), total_bytes(inputs), 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        listener(Progress("Sampling", done, total, "bytes"))

    kept: dict[int, bytes] = {}
    highest_first: list[int] = []
    size, ceiling = 0, 1 << 64
    for path, file_size in (entry for item in inputs for entry in item.files.items()):
        for pieces in reader.read(Span(path, 0, file_size, whole=True), advance):
            ends = np.cumsum(pieces.table["bytes"])
            for index in np.flatnonzero(pieces.table["hash"] < ceiling):
                key = int(pieces.table["hash"][index])
                if key < ceiling and key not in kept:
                    kept[key] = pieces.text[ends[index] - pieces.table["bytes"][index] : ends[index]].tobytes()
                    heapq.heappush(highest_first, -key)
                    size += len(kept[key]) + _PIECE_COST
                    while size > spec.sample_size and len(kept) > 1:
                        ceiling = -heapq.heappop(highest_first)
                        size -= len(kept.pop(ceiling)) + _PIECE_COST
    if skipped := describe_skips(reader.faults.counts):
        listener(Notice(f"Left out: {skipped}."))
    return [kept.pop(key).decode() for key in sorted(kept)]


def _alphabet(backend: tokenizers.Tokenizer, sample: Sequence[str], room: int) -> tuple[list[str], list[str]]:
    """The commonest normalised characters and their `##` forms, leaving a quarter of the room for longer pieces."""
    raw_counts = np.zeros(0x110000, np.int64)
    for text in sample:
        np.add.at(raw_counts, np.frombuffer(text.encode("utf-32-le"), np.uint32), 1)
    counts: Counter[str] = Counter()
    for code in np.flatnonzero(raw_counts):
        for character in "".join(words_of(backend, chr(code))):
            counts[character] += int(raw_counts[code])

    alphabet: list[str] = []
    continuations: list[str] = []
    for character, _ in counts.most_common():
        if len(alphabet) + len(continuations) + 2 > 0.75 * room:
            break
        alphabet.append(character)
        if len(words_of(backend, f"a{character}")) == 1:
            continuations.append(f"##{character}")
    return sorted(alphabet), sorted(continuations)


def _reported(sample: Sequence[str], listener: Listener) -> Iterator[str]:
    total, done = sum(map(len, sample)), 0
    for text in sample:
        yield text
        done += len(text)
        listener(Progress("Learning words", done, total, "bytes"))
