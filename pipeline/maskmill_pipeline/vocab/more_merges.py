"""Going on with byte-pair merging from where a vocabulary leaves off.

A new piece only ever joins two neighbours in the old split, so no text can take more tokens than before.
"""

import itertools
import re
from collections.abc import Mapping

import numpy as np

from maskmill.events import Listener
from maskmill.numeric.arrays import offsets_of
from maskmill.tokenizer.base import Tokenizer
from maskmill_pipeline.vocab.merging import Merge, learn_merges
from maskmill_pipeline.vocab.pairs import GAP

_FALLBACK_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def more_merges(base: Tokenizer, words: Mapping[str, int], size: int, listener: Listener) -> dict[str, Merge]:
    """Return up to `size` new pieces with their merges. Each is the pair that is commonest after those before it."""
    counted, tokenize = {word: count for word, count in words.items() if count}, base.backend.model.tokenize
    splits = [[token.id for token in tokenize(word)] for word in counted]
    ids = np.fromiter(itertools.chain.from_iterable(splits), np.int32)
    raw_bytes = (index for index, token in enumerate(base.tokens) if _FALLBACK_BYTE.fullmatch(token))
    ids[np.isin(ids, [*base.control_ids, *raw_bytes])] = GAP  # Unknown tokens and raw bytes join nothing.
    offsets, counts = offsets_of(np.fromiter(map(len, splits), np.int64)), np.fromiter(counted.values(), np.int64)
    return learn_merges(base.tokens, ids, offsets, counts, size, listener)
