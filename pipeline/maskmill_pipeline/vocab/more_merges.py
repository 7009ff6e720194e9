"""Going on with byte-pair merging from where a vocabulary leaves off.

A new piece only ever joins two neighbours in the old split, so no text can take more tokens than before.
"""

import heapq
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from maskmill.events import Listener, Progress
from maskmill.tokenizer.base import Tokenizer

Pair = tuple[str, str]
_FALLBACK_BYTE = re.compile(r"<0x[0-9A-F]{2}>")
_LONGEST_RUN = 128  # Each merge rewrites the runs that it occurs in, so long ones are cut.


def more_merges(base: Tokenizer, words: Mapping[str, int], size: int, listener: Listener) -> list[Pair]:
    """Return merges that make up to `size` new pieces. Each is the pair that is commonest after those before it."""
    runs = list(_runs(base, words))
    counts, places = Counter[Pair](), defaultdict[Pair, set[int]](set)

    def tally(number: int, sign: int) -> list[Pair]:
        pieces, weight = runs[number]
        pairs = list(itertools.pairwise(pieces))
        for pair in pairs:
            counts[pair] += sign * weight
            places[pair].add(number)
        return pairs

    for number in range(len(runs)):
        tally(number, 1)
    heap = sorted((-count, pair) for pair, count in counts.items())
    merges, added = dict[Pair, None](), set[str]()
    while heap and len(added) < size and -heap[0][0] > 1:
        stated, pair = heapq.heappop(heap)
        if -stated != counts[pair] or base.backend.token_to_id("".join(pair)) is not None:
            continue
        merges[pair] = None
        added.add("".join(pair))
        changed = set()
        for number in list(places[pair]):
            changed.update(tally(number, -1))
            runs[number] = _merged(runs[number][0], pair), runs[number][1]
            changed.update(tally(number, 1))
        for other in changed:
            if counts[other] > 1:
                heapq.heappush(heap, (-counts[other], other))
        listener(Progress("Choosing pieces", len(added), size, "pieces"))
    return list(merges)


def _runs(base: Tokenizer, words: Mapping[str, int]) -> Iterator[tuple[list[str], int]]:
    """Yield the runs of old pieces that may be joined, each with its count. Unknown tokens and raw bytes end a run."""

    def is_joinable(index: int) -> bool:
        return index not in base.control_ids and not _FALLBACK_BYTE.fullmatch(base.tokens[index])

    for word, count in words.items():
        ids = (token.id for token in base.backend.model.tokenize(word))
        for joinable, group in itertools.groupby(ids, is_joinable):
            pieces = [base.tokens[index] for index in group]
            if count and joinable:
                yield from ((pieces[at : at + _LONGEST_RUN], count) for at in range(0, len(pieces) - 1, _LONGEST_RUN))


def _merged(pieces: list[str], pair: Pair) -> list[str]:
    merged: list[str] = []
    for piece in pieces:
        if merged and (merged[-1], piece) == pair:
            merged[-1] += piece
        else:
            merged.append(piece)
    return merged
