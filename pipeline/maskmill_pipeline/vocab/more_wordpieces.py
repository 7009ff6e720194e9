"""Choosing further pieces for WordPiece.

WordPiece takes the longest piece that matches, so a new one can leave a rest that splits badly. A piece is therefore
refused if it would lengthen any word of the sample, or any word at all that took one or two tokens.
"""

import bisect
import heapq
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from maskmill.events import Listener, Progress
from maskmill.tokenizer.base import Tokenizer

# Here a word and a piece that starts one have a space in front, and a piece that continues one has nothing.
_START = " "
_MOST_JOINED = 12  # Old pieces in a new one.


class _Splitter:
    """WordPiece over a set of pieces that can grow."""

    def __init__(self, pieces: Iterable[str]) -> None:
        self.pieces = set(pieces)
        self.longest = max(map(len, self.pieces))

    def split(self, word: str) -> list[str] | None:
        """Return the word's pieces, or None if it is unknown."""
        parts, start = [], 0
        while start < len(word):
            end = min(len(word), start + self.longest)
            while end > start and word[start:end] not in self.pieces:
                end -= 1
            if end == start:
                return None
            parts.append(word[start:end])
            start = end
        return parts


class _Chooser:
    """The sample's words that a new piece could change, and how they are split by the pieces so far."""

    def __init__(self, pieces: Iterable[str], counts: Mapping[str, int]) -> None:
        self.splitter, self._old = _Splitter(pieces), _Splitter(pieces)
        self._continuations = sorted(piece for piece in pieces if not piece.startswith(_START))
        self.counts = counts
        self.splits = {word: parts for word in sorted(counts) if len(parts := self._old.split(word) or []) > 1}
        self._old_lengths = {word: len(parts) for word, parts in self.splits.items()}
        self._words = list(self.splits)
        self._text, self._ends = "".join(self._words), list(itertools.accumulate(map(len, self._words)))

    def candidates(self) -> Counter[str]:
        """Return every run of old pieces in a word, with the tokens that it would save there."""
        savings = Counter[str]()
        for word, parts in self.splits.items():
            for first in range(len(parts) - 1):
                for last in range(first + 1, min(len(parts), first + _MOST_JOINED)):
                    savings["".join(parts[first : last + 1])] += self.counts[word] * (last - first)
        return savings

    def try_out(self, piece: str) -> tuple[int, dict[str, list[str]]]:
        """Return the tokens that a piece would save now, and the new splits. One that is refused saves none."""
        if piece in self.splitter.pieces or self._breaks_a_pair(piece):
            return 0, {}
        self.splitter.longest = max(self.splitter.longest, len(piece))
        self.splitter.pieces.add(piece)
        saving, splits = 0, {}
        for word in self._words_with(piece):
            parts = self.splitter.split(word)
            if parts is None or len(parts) > self._old_lengths[word]:
                saving = 0
                break
            saving += self.counts[word] * (len(self.splits[word]) - len(parts))
            splits[word] = parts
        self.splitter.pieces.remove(piece)
        return saving, splits

    def add(self, piece: str, splits: Mapping[str, list[str]]) -> None:
        self.splitter.pieces.add(piece)
        self.splits.update(splits)

    def _words_with(self, piece: str) -> Iterable[str]:
        if piece.startswith(_START):
            return _starting_with(self._words, piece)
        places = (found.start() for found in re.finditer(re.escape(piece), self._text))
        return dict.fromkeys(self._words[bisect.bisect_right(self._ends, place)] for place in places)

    def _breaks_a_pair(self, piece: str) -> bool:
        """Return whether the piece would cut into the second of two old pieces, and leave more than one of it."""
        if not piece.startswith(_START):
            return False
        first = next(piece[:end] for end in range(len(piece), 0, -1) if piece[:end] in self._old.pieces)
        taken = piece.removeprefix(first)
        rests = (second.removeprefix(taken) for second in _starting_with(self._continuations, taken))
        return any(rest and rest not in self._old.pieces for rest in rests)


def _starting_with(ordered: list[str], start: str) -> list[str]:
    return ordered[bisect.bisect_left(ordered, start) : bisect.bisect_left(ordered, start + "\U0010ffff")]


def more_wordpieces(base: Tokenizer, words: Mapping[str, int], size: int, listener: Listener) -> list[str]:
    """Return up to `size` pieces. Each saves the most tokens, given those before it."""
    prefix = base.backend.model.continuing_subword_prefix

    def spelled(piece: str) -> str:
        return piece.removeprefix(_START) if piece.startswith(_START) else prefix + piece

    old = [token[len(prefix) :] if token.startswith(prefix) else _START + token for token in base.tokens if token]
    chooser = _Chooser(old, {_START + word: count for word, count in words.items()})
    heap = sorted((-saving, piece) for piece, saving in chooser.candidates().items() if saving > 1)
    added: list[str] = []
    while heap and len(added) < size:
        _, piece = heapq.heappop(heap)
        saving, splits = chooser.try_out(piece)
        if saving < 2:
            continue
        if heap and saving < -heap[0][0]:  # Earlier pieces have taken some of its saving, so it waits its turn.
            heapq.heappush(heap, (-saving, piece))
            continue
        chooser.add(piece, splits)
        added.append(spelled(piece))
        listener(Progress("Choosing pieces", len(added), size, "pieces"))
    return added
