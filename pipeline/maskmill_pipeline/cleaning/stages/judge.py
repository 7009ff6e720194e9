"""Judge: run the steps that look at one document at a time, and make the keys by which copies are found."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from maskmill.numeric.arrays import Array
from maskmill.specs.cleaning import TEXT, DocumentSettings
from maskmill_pipeline.cleaning import clusters, language, pii, web
from maskmill_pipeline.cleaning.minhash import NO_KEY, MinHash
from maskmill_pipeline.cleaning.stages.cleaning import EDITED, JUDGED, numbered, put_arrays, put_batch, read_batch
from maskmill_pipeline.cleaning.stages.workshop import Workshop
from maskmill_pipeline.cleaning.texts import KEPT, Texts, Verdict

# In their order, by the setting that turns each on.
STEPS: dict[str, Callable[[Texts, Workshop], Verdict]] = {
    "language": lambda texts, shop: language.judge(texts, shop.settings),
    "decontaminate": lambda texts, shop: shop.test_sets.judge(texts),
    "filters": lambda texts, shop: web.judge(texts, shop.settings),
    "mask_pii": lambda texts, shop: pii.mask(texts),
}


@dataclass
class Sifted:
    """A chunk on its way through the steps."""

    reasons: Array  # uint8 [all its documents]
    texts: Texts  # Those that are still kept, as the steps have left them.
    edits: Counter[str]

    def apply(self, verdict: Verdict) -> None:
        """Take in a step's verdict on the documents that are still kept."""
        self.reasons[self.reasons == KEPT] = verdict.reasons
        self.texts = verdict.texts.where(verdict.reasons == KEPT)
        self.edits += verdict.edits


def judge_chunk(shop: Workshop, number: int) -> None:
    """Store a chunk's edited text and its keys, and last its verdicts. A chunk that has those is done."""
    if shop.scratch.exists(name := numbered(JUDGED, number)):
        return
    placed = shop.plan.chunks[number]
    texts = Texts.of_column(read_batch(shop.scratch, placed.chunk.name)[TEXT])
    sifted = Sifted(np.zeros(len(texts), np.uint8), texts, Counter())
    for setting, step in STEPS.items():
        if getattr(shop.settings, setting):
            sifted.apply(step(sifted.texts, shop))
    if sifted.texts is not texts:
        put_batch(shop.scratch, numbered(EDITED, number), pa.RecordBatch.from_arrays([sifted.texts.column()], [TEXT]))

    members = clusters.unlinked(placed.first, len(texts))
    if shop.settings.duplicates != "keep":
        # Copies inside the chunk are joined here, so that a page with a million copies sends one key from each chunk.
        numbers = placed.first + np.flatnonzero(sifted.reasons == KEPT)
        keys, links = clusters.match(_keys_of(sifted.texts, numbers, shop.settings))
        clusters.join(members, placed.first, links)
        shop.keys.store(number, keys, keys["key"] % np.uint64(shop.plan.key_parts))
    put_arrays(shop.scratch, name, reasons=sifted.reasons, members=members, edits=json.dumps(sifted.edits))


def _keys_of(texts: Texts, numbers: Array, settings: DocumentSettings) -> Array:
    hashes: Any = texts.hashes()[:, None]
    if settings.duplicates == "near":
        minhash = MinHash(settings.similarity)
        hashes = np.hstack([hashes, minhash.band_keys(minhash.signatures(texts.data, texts.offsets))])
    keys = np.zeros(hashes.shape, clusters.KEY)
    keys["key"], keys["document"], keys["is_exact"][:, 0] = hashes, numbers[:, None], True
    return keys.ravel().compress(hashes.ravel() != NO_KEY)
