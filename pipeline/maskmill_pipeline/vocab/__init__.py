"""Training a WordPiece or byte-level BPE vocabulary, or extending one, on a bounded sample of the corpus."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tokenizers

from maskmill.data.manifest import describe_skips
from maskmill.events import Listener, Notice, Progress, ignore
from maskmill.specs.data import USUAL_DNA_TOKENS, VocabSpec
from maskmill.storage import folder_at
from maskmill.tokenizer.base import Tokenizer
from maskmill.tokenizer.info import TokenizerInfo
from maskmill.tokenizer.kinds import BERT_SPECIAL_TOKENS, ROBERTA_SPECIAL_TOKENS, byte_level_bpe, dna_bpe, wordpiece
from maskmill.tokenizer.loading import load_tokenizer
from maskmill_pipeline.advice import markup_warnings
from maskmill_pipeline.corpus.files import Input, find_inputs, total_bytes
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.corpus.text.pieces import Pieces
from maskmill_pipeline.preflight.sequences import alphabet_of
from maskmill_pipeline.stages.fitness import empty_corpus
from maskmill_pipeline.tokenizing.wordpiece.characters import words_of
from maskmill_pipeline.vocab.extending import extended, require_extendable

_PIECE_COST = 128  # Bytes that Python spends on keeping a piece.
# The trainer's time grows with the square of a word's length, so it gets longer runs in parts.
_LONGEST_RUN = 128


def train_vocab(spec: VocabSpec, listener: Listener = ignore) -> TokenizerInfo:
    """Write a tokenizer to `spec.out`. The same text and settings give the same one.

    With `spec.extend`, the result is an ExtensionInfo, which also has the tokens that the new pieces save.
    """
    out, base = folder_at(spec.out), None
    if spec.extend:
        base = load_tokenizer(spec.extend, spec.lowercase, spec.strip_accents, for_preparing=True)
        require_extendable(base, spec.extend)
    inputs = find_inputs(spec.inputs, [], spec.out, listener, spec)
    with out.claim():
        out.require_empty(spec.overwrite)
        algorithm = _ALGORITHMS[spec.algorithm]
        if spec.algorithm == "bpe" and alphabet_of(inputs, spec) == "dna":
            algorithm, spec = _DNA_BPE, VocabSpec.parse({**_DNA_DEFAULTS, **spec.given(VocabSpec)})
        if not (sample := _sample(survey(inputs, spec, listener), spec, algorithm.purpose, listener)):
            raise empty_corpus(spec.inputs)
        for warning in markup_warnings("\n".join(text[:1024] for text in sample[:256])):
            listener(Notice(warning, warning=True))
        info: TokenizerInfo
        if base:
            tokenizer, info = extended(base, sample, spec.size, listener)
            listener(Notice(info.saving))
        else:
            tokenizer = algorithm.train(sample, spec, listener)
            info = tokenizer.info
        tokenizer.save(out)
    if (made := tokenizer.vocab_size - (base.vocab_size if base else 0)) < spec.size:
        listener(Notice(f"The text supports {made:,} tokens, fewer than the {spec.size:,} asked for."))
    return info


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
    backend.train_from_iterator(_reported(sample, listener), trainer)
    return byte_level_bpe(backend.model, ROBERTA_SPECIAL_TOKENS, *casing)


def _train_dna_bpe(sample: Sequence[str], spec: VocabSpec, listener: Listener) -> Tokenizer:
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token=BERT_SPECIAL_TOKENS["unk"]))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=spec.size,
        min_frequency=2,
        special_tokens=list(BERT_SPECIAL_TOKENS.values()),
        initial_alphabet=list("ACGT"),
        show_progress=False,
    )
    backend.train_from_iterator(_reported(sample, listener), trainer)
    return dna_bpe(backend.model)


class _Algorithm(NamedTuple):
    train: Callable[[Sequence[str], VocabSpec, Listener], Tokenizer]
    purpose: Purpose


_ALGORITHMS = {
    "wordpiece": _Algorithm(_train_wordpiece, Purpose()),
    # It has tokens for white space, and should learn those of indentation and blank lines.
    "bpe": _Algorithm(_train_bpe, Purpose(keep_layout=True)),
}
_DNA_BPE = _Algorithm(_train_dna_bpe, Purpose.of("dna"))
# No run of DNA comes twice, so the trainer keeps all of its sample, and takes much more memory than for text.
_DNA_DEFAULTS = {"size": USUAL_DNA_TOKENS, "sample_size": 4 << 20}


def _sample(inputs: Sequence[Input], spec: VocabSpec, purpose: Purpose, listener: Listener) -> list[str]:
    """Return the distinct pieces with the lowest hashes, which are a uniform sample in any order of the files."""
    kept: dict[int, bytes] = {}
    highest_first: list[int] = []
    size, ceiling = 0, 1 << 64
    for pieces in _read(inputs, spec, purpose, listener):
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
    return [kept.pop(key).decode() for key in sorted(kept)]


def _read(inputs: Sequence[Input], spec: VocabSpec, purpose: Purpose, listener: Listener) -> Iterator[Pieces]:
    total, done, skipped = total_bytes(inputs), 0, Counter[str]()

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        listener(Progress("Sampling", done, total, "bytes"))

    for item in inputs:
        reader = Reader(spec, item.choice, purpose)
        for span in item.whole_spans():
            yield from reader.read(span, advance)
        reader.faults.losses.require_few(item.name, spec.max_skipped)
        skipped += reader.faults.counts
    if skipped:
        listener(Notice(f"Left out: {describe_skips(skipped)}."))


def _alphabet(backend: tokenizers.Tokenizer, sample: Sequence[str], room: int) -> tuple[list[str], list[str]]:
    """Return the commonest characters and their `##` forms, and leave a quarter of the room for longer pieces."""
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


def _reported(sample: Sequence[str], listener: Listener) -> Iterator[list[str]]:
    total, done = sum(map(len, sample)), 0
    for text in sample:
        yield _without_long_runs(text)
        done += len(text)
        listener(Progress("Counting words", done, total, "bytes"))
    listener(Notice("Merging them into tokens."))


def _without_long_runs(text: str) -> list[str]:
    """Return the text in parts, with each long run of spaces or of other characters cut."""
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    bounds = np.flatnonzero(np.diff(codes <= ord(" "), prepend=2, append=2))  # Of the runs of spaces, and of the rest.
    long = np.flatnonzero(np.diff(bounds) > _LONGEST_RUN)
    cuts = (cut for run in long for cut in range(bounds[run] + _LONGEST_RUN, bounds[run + 1], _LONGEST_RUN))
    return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]
