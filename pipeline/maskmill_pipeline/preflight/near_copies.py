"""Warning when held-out text has near-copies in training, which make a model's scores look better than it is."""

from typing import NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array, offsets_of
from maskmill.phrases import Phrase
from maskmill.specs.data import PrepareSpec
from maskmill_pipeline.cleaning.minhash import NO_KEY, MinHash
from maskmill_pipeline.preflight.sampling import Sample

_FEWEST_BYTES = 100  # Shorter texts are alike by chance.
_FEWEST_EQUAL_MINIMA = 0.6  # Bands only name candidates. This share of a signature shows that they are alike.
_MOST_LEAKED = 0.02
_FEWEST_DOCUMENTS = 20  # Of fewer, none is held out by default.


class _Documents(NamedTuple):
    """The distinct documents of a sample. A long one is there by its first piece."""

    texts: list[bytes]
    groups: Array

    @staticmethod
    def of(sample: Sample) -> "_Documents":
        pieces = sample.joined()
        table, offsets = pieces.table, offsets_of(pieces.table["bytes"])
        firsts = np.sort(np.unique(table["hash"], return_index=True)[1])
        firsts = firsts[(table["index"][firsts] == 0) & (table["bytes"][firsts] >= _FEWEST_BYTES)]
        texts = [pieces.text[offsets[at] : offsets[at + 1]].tobytes() for at in firsts.tolist()]
        return _Documents(texts, table["group"][firsts])


def near_copy_warnings(spec: PrepareSpec, trained: Sample, held_out: Sample | None) -> list[str]:
    """Compare the sample of the user's held-out files with that of training.

    Without such files any document may be held out, so all of the sample are compared with each other.
    """
    texts, sides = _Documents.of(trained)
    first_judged = len(texts) if held_out else 0
    if held_out:
        texts = texts + _Documents.of(held_out).texts
        sides = np.arange(len(texts)) >= first_judged
    elif not spec.is_grouped:
        sides = np.arange(len(texts))
    if not held_out and len(texts) < _FEWEST_DOCUMENTS:
        return []

    def is_leak(own: bytes, other: bytes) -> bool:
        if held_out:
            return own != other or not spec.dedup
        # A sample's windows may overlap, and then hold one document twice, once cut at a window's edge.
        return trained.is_whole or not (own in other or other in own)

    pairs = _near_pairs(texts, sides)
    leaked = {own for own, other in pairs if own >= first_judged and is_leak(texts[own], texts[other])}
    if (share := len(leaked) / max(1, len(texts) - first_judged)) < _MOST_LEAKED:
        return []
    amount = f"{'About' if trained.is_whole else 'At least'} {share:.0%}"
    example = texts[min(leaked)][:200].decode(errors="ignore").strip()[:60]
    if held_out:
        fix = Phrase("Take them out of training with `maskmill clean --decontaminate` and the {eval_input} files.")
    else:
        fix = Phrase("`maskmill clean` drops near-copies, and {split_by} keeps related documents on one side.")
    cause = f"{amount} of the held-out documents have a near-copy in training, as {example!r} has"
    return [Phrase("{}, so held-out scores will be too good. {}", cause, fix)]


def _near_pairs(texts: list[bytes], sides: Array) -> set[tuple[int, int]]:
    """Return, for each text that is like one on another side, its number with that of one such text."""
    if len(texts) < 2:
        return set()
    minhash, partners = MinHash(), np.full(len(texts), -1)
    offsets = offsets_of(np.fromiter(map(len, texts), np.int64))
    signatures = minhash.signatures(np.frombuffer(b"".join(texts), np.uint8), offsets)
    for keys in minhash.band_keys(signatures).T:
        order = np.lexsort((sides, keys))
        # Of the texts with one key, the first or the last is on another side than any given one, if any is.
        for ends in (np.searchsorted(keys[order], keys, "left"), np.searchsorted(keys[order], keys, "right") - 1):
            others = order[ends]
            own = np.flatnonzero((keys != NO_KEY) & (sides != sides[others]) & (partners < 0))
            own = own[(signatures[own] == signatures[others[own]]).mean(axis=1) >= _FEWEST_EQUAL_MINIMA]
            partners[own] = others[own]
    return {(own, other) for own, other in enumerate(partners.tolist()) if other >= 0}
