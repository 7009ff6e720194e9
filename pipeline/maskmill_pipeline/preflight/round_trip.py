"""Reading a sample's examples back before Scan starts, and comparing them with what `tokenizers` makes of its text."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from maskmill.errors import MaskmillError
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.corpus.text.pieces import Pieces
from maskmill_pipeline.preflight.trial import Trial
from maskmill_pipeline.recipes.bucket import Bucket
from maskmill_pipeline.stages import exchange

_SAMPLE_BYTES, _MOST_TEXTS, _FEWEST_BYTES = 1 << 16, 256, 2048


def check_round_trip(trial: Trial, pieces: Pieces) -> None:
    """Raise an error if words would be glued, lost or invented on their way into examples."""
    tokenizer, coding = trial.tokenizer, trial.settings.coding
    expected = {text: ids for text in _excerpts(pieces) if (ids := _expected_ids(trial, text))}
    if len(expected) < 1 + trial.has_pairs:
        return
    encoded = [f"{text}\n".encode() for text in expected]
    data, offsets = np.frombuffer(b"".join(encoded), np.uint8).copy(), offsets_of(np.array([*map(len, encoded)]))
    our_ids, id_offsets = trial.documents.encode(data, offsets)
    block = exchange.as_one_block(coding, our_ids, id_offsets, np.ones(len(expected), bool))
    bucket = exchange.open_bucket(coding, [block])

    tokens = bucket.tokens % (tokenizer.vocab_size + 1)  # Without their marks.
    documents = np.split(tokens, bucket.line_offsets[bucket.piece_offsets[1:-1]])
    for (text, theirs), ours in itertools.zip_longest(expected.items(), documents, fillvalue=tokens[:0]):
        if ours.tolist() != theirs and _words(tokenizer, ours.tolist()) != _words(tokenizer, theirs):
            raise _failure(text, f"would be trained on as {' '.join(_words(tokenizer, ours.tolist()))[:200]!r}")

    whole, used = b"\xff".join(map(_spelled, documents)), 0
    for segment in _segments(trial, bucket):
        used += len(segment)
        if _spelled(segment) not in whole:
            raise _failure(tokenizer.backend.decode(segment.tolist()), "is in an example, and in no document")
    if not trial.has_pairs and used != len(tokens):
        raise _failure(next(iter(expected)), f"and the rest have {len(tokens):,} tokens, and their examples {used:,}")


def _excerpts(pieces: Pieces) -> Iterator[str]:
    """Yield the starts of some pieces from all over the sample."""
    sizes, offsets = pieces.table["bytes"], offsets_of(pieces.table["bytes"])
    if not len(sizes):
        return
    longest = max(_FEWEST_BYTES, _SAMPLE_BYTES // len(sizes))
    count = min(_MOST_TEXTS, int(_SAMPLE_BYTES / np.minimum(sizes, longest).mean()), len(sizes))
    for index in np.arange(count) * len(sizes) // count:
        excerpt = pieces.text[offsets[index] :][: min(sizes[index], longest)]
        yield excerpt.tobytes().decode(errors="ignore").rstrip()


def _expected_ids(trial: Trial, text: str) -> list[int]:
    """Return the library's ids, or none for a text that spells a special token, where we differ on purpose."""
    tokenizer, lines = trial.tokenizer, trial.settings.lines
    if size := tokenizer.kmer_size:
        stride = size if tokenizer.takes_raw_dna else 1
        kmers = (run[at : at + size] for run in text.upper().split() for at in range(0, len(run) - size + 1, stride))
        return [tokenizer.vocabulary[kmer] for kmer in kmers]
    if tokenizer.alphabet != "text":
        runs = tokenizer.backend.encode_batch_fast(text.split(), add_special_tokens=False)
        return [index for run in runs for index in run.ids]
    keeps_line_ends = lines.whole_documents and not lines.as_spaces
    ids: list[int] = tokenizer.backend.encode(
        text if keeps_line_ends else text.replace("\n", " "), add_special_tokens=False
    ).ids
    # The unknown token also stands for what cannot be spelled, so there the text must tell.
    unknown = tokenizer.special_ids.unk
    spells_unknown = unknown in ids and tokenizer.tokens[unknown].lower() in text.lower()
    return [] if spells_unknown or (tokenizer.control_ids - {unknown}).intersection(ids) else ids


def _segments(trial: Trial, bucket: Bucket) -> Iterator[Array]:
    """Yield the runs of tokens between the special ones in one pass of examples, with the masks undone."""
    maker, table = trial.draw(bucket)
    special = trial.tokenizer.special_ids
    for block in maker.shuffled_blocks(table, trial.key):
        ids = block.original_ids
        bounds = np.flatnonzero((ids == special.cls) | (ids == special.sep))
        yield from (ids[start + 1 : end] for start, end in itertools.pairwise(bounds) if start + 1 < end)


def _spelled(ids: Array) -> bytes:
    """Spell each id in four bytes, of which only the first has its high bit set, so that a search stays aligned."""
    digits = ids.astype(np.int64)[:, None] >> [21, 14, 7, 0] & 0x7F
    digits[:, 0] |= 0x80
    return bytes(digits.astype(np.uint8).tobytes())


def _words(tokenizer: Tokenizer, ids: Sequence[int]) -> list[str]:
    return list(tokenizer.backend.decode(ids, skip_special_tokens=False).split())


def _failure(text: str, fault: str) -> MaskmillError:
    return MaskmillError(
        f"The examples would not hold the corpus's text: {text[:200]!r} {fault}. Nothing was written.",
        "This is a fault of maskmill with this tokenizer; please report it, and use another tokenizer meanwhile.",
    )
