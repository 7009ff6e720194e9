"""Training a WordPiece vocabulary on a bounded sample of the corpus."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import tokenizers

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, Progress, ignore
from maskmill.manifest import TokenizerInfo
from maskmill.specs.data import VocabSpec
from maskmill.storage import Folder
from maskmill.tokenizer_kinds import BERT_SPECIAL_TOKENS, wordpiece
from maskmill_pipeline.corpus.files import Input, Span, find_inputs, require_text, total_bytes

_PIECE_COST = 128  # Bytes that Python spends on keeping a piece.


def train_vocab(spec: VocabSpec, listener: Listener = ignore) -> TokenizerInfo:
    """Write a tokenizer to `spec.out`. The same text and settings give the same one."""
    out = Folder.at(spec.out)
    inputs = find_inputs(spec.inputs, [], out.path, listener)
    require_text(inputs, spec.encoding)
    casing = bool(spec.lowercase), bool(spec.strip_accents)
    with out.claim():
        out.require_empty(spec.overwrite)
        sample = _sample(inputs, spec, listener)
        specials = {token: index for index, token in enumerate(BERT_SPECIAL_TOKENS.values())}
        backend = wordpiece(specials, BERT_SPECIAL_TOKENS, *casing).backend
        alphabet, continuations = _alphabet(backend, sample, spec.size - len(specials))
        if not alphabet:
            raise InputError(f"{', '.join(spec.inputs)}: there is no text to learn from. Name files that hold some.")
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
        tokenizer = wordpiece(backend.get_vocab(with_added_tokens=False), BERT_SPECIAL_TOKENS, *casing)
        tokenizer.save(out)
    if tokenizer.vocab_size < spec.size:
        listener(Notice(f"The text supports {tokenizer.vocab_size:,} tokens, fewer than the {spec.size:,} asked for."))
    return tokenizer.info


def _sample(inputs: Sequence[Input], spec: VocabSpec, listener: Listener) -> list[str]:
    """The distinct pieces with the lowest hashes: uniform over the whole corpus, however its files are ordered."""
    from maskmill_pipeline.corpus.reading import read_span

    total, done = total_bytes(inputs), 0

    def advance(amount: int) -> None:
        nonlocal done
        done += amount
        listener(Progress("Sampling", done, total, "bytes"))

    kept: dict[int, bytes] = {}
    highest_first: list[int] = []
    size, ceiling = 0, 1 << 64
    for path, file_size in (entry for item in inputs for entry in item.files.items()):
        for pieces in read_span(Span(path, 0, file_size, whole=True), spec, advance):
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


def _alphabet(backend: tokenizers.Tokenizer, sample: Sequence[str], room: int) -> tuple[list[str], list[str]]:
    """The commonest normalised characters and their `##` forms, leaving a quarter of the room for longer pieces."""
    from maskmill_pipeline.tokenizing.characters import words_of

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
