"""Growing a vocabulary by merging the commonest pair of tokens, again and again."""

from collections.abc import Sequence

import numpy as np

from maskmill.errors import InputError
from maskmill.events import Listener, Progress
from maskmill.numeric.arrays import Array, lengths_of
from maskmill.phrases import Phrase
from maskmill_pipeline.vocab.pairs import GAP, MOST_CELLS, Pairs

LONGEST_TOKEN = 128  # In characters. A long run that comes twice would else become tokens of any length.
_MERGES_A_REPORT = 256

Merge = tuple[str, str]


def learn_merges(
    tokens: Sequence[str], ids: Array, offsets: Array, counts: Array, size: int, listener: Listener, prefix: str = ""
) -> dict[str, Merge]:
    """Return up to `size` new tokens, in order, each with the two that it joins. None is among `tokens` already.

    The words are rows of `ids`, with their `counts`, and nothing is merged across an id that is GAP. A token that
    continues a word has the `prefix`.
    """
    if len(ids) + len(offsets) > MOST_CELLS:
        raise InputError(
            "The sample's distinct words are over 2 GiB together, which is the limit.", Phrase("Lower {sample_size}.")
        )
    listener(Progress("Merging", 0, size, "pieces"))
    cells = np.insert(ids, offsets, GAP).astype(np.int32, copy=False)
    weights = np.append(np.minimum(counts, np.iinfo(np.int32).max), 0).astype(np.int32)
    pairs = Pairs(cells, np.repeat(weights, np.append(lengths_of(offsets) + 1, 1)), len(tokens) + size)

    spellings, known, merges = list(tokens), set(tokens), dict[str, Merge]()
    while len(merges) < size and (pair := pairs.take_commonest()):
        left, right = spellings[pair[0]], spellings[pair[1]]
        token = left + right.removeprefix(prefix)
        if len(token) <= LONGEST_TOKEN and token not in known and token not in merges:
            pairs.merge(*pair, len(spellings))
            spellings.append(token)
            merges[token] = left, right
            if len(merges) % _MERGES_A_REPORT == 0:
                listener(Progress("Merging", len(merges), size, "pieces"))
    listener(Progress("Merging", len(merges), len(merges), "pieces"))
    return merges
