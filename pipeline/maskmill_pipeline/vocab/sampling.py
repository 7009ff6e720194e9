"""Drawing a bounded sample from all of a corpus, on all cores."""

import heapq
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

import numpy as np

from maskmill.corpus.faults import Faults, Losses
from maskmill.data.manifest import describe_skips
from maskmill.events import Listener, Notice, Progress
from maskmill.numeric.arrays import offsets_of
from maskmill.specs.data import VocabSpec
from maskmill_pipeline.corpus.files import Input, WorkUnit, divide, total_bytes
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.text.pieces import Pieces
from maskmill_pipeline.execution.machine import usable_workers

_PIECE_COST = 128  # Bytes that Python spends on keeping a piece.
_UNIT_BYTES, _MOST_UNITS = 8 << 20, 4096
_SECONDS_BETWEEN_REPORTS = 0.2


class _LowestPieces:
    """The distinct pieces with the lowest hashes that fit a size. They are the same in any order of adding."""

    def __init__(self, size: int) -> None:
        self._room, self._ceiling = size, 1 << 64
        self._kept: dict[int, bytes] = {}
        self._highest_first: list[int] = []

    def add(self, pieces: Pieces) -> None:
        offsets, hashes, text = offsets_of(pieces.table["bytes"]), pieces.table["hash"], pieces.text.data
        low = np.flatnonzero(hashes < self._ceiling)
        for key, start, end in zip(
            hashes[low].tolist(), offsets[low].tolist(), offsets[low + 1].tolist(), strict=True
        ):
            if key < self._ceiling and key not in self._kept:
                self._kept[key] = text[start:end].tobytes()
                heapq.heappush(self._highest_first, -key)
                self._room -= end - start + _PIECE_COST
                while self._room < 0 and len(self._kept) > 1:
                    self._ceiling = -heapq.heappop(self._highest_first)
                    self._room += len(self._kept.pop(self._ceiling)) + _PIECE_COST

    def in_order(self) -> list[bytes]:
        return [self._kept[key] for key in sorted(self._kept)]


class _Sampler:
    """What the reading threads share."""

    def __init__(self, spec: VocabSpec, purpose: Purpose) -> None:
        self._spec, self._purpose, self._turn = spec, purpose, threading.Lock()
        self.lowest = _LowestPieces(spec.sample_size)
        self.bytes_read, self.is_stopped = 0, False

    def read(self, unit: WorkUnit) -> Faults:
        reader = Reader(self._spec, unit.choice, self._purpose)
        for span in unit.spans:
            for pieces in reader.read(span, self._advance):
                with self._turn:
                    self.lowest.add(pieces)
        return reader.faults

    def _advance(self, amount: int) -> None:
        if self.is_stopped:
            raise CancelledError
        with self._turn:
            self.bytes_read += amount


def draw_sample(inputs: Sequence[Input], spec: VocabSpec, purpose: Purpose, listener: Listener) -> list[bytes]:
    """Return a uniform sample of the distinct pieces, as UTF-8. The cores and the files' order do not change it."""
    total, sampler = total_bytes(inputs), _Sampler(spec, purpose)
    unit_size = max(_UNIT_BYTES, total // _MOST_UNITS)
    units = divide(inputs, lambda item, path: Reader(spec, item.choice, purpose).division(path), unit_size)
    losses, skipped = [Losses() for _ in inputs], Counter[str]()
    listener(Progress("Sampling", 0, total, "bytes"))
    pool = ThreadPoolExecutor(usable_workers(max(item.choice.unpacking_bytes for item in inputs)))
    try:
        # Results are taken in the corpus's order, so of several faults the first is the one that is named.
        for unit, reading in [(unit, pool.submit(sampler.read, unit)) for unit in units]:
            is_read = False
            while not is_read:
                is_read = bool(wait([reading], _SECONDS_BETWEEN_REPORTS).done)
                listener(Progress("Sampling", sampler.bytes_read, total, "bytes"))
            losses[unit.source].add(reading.result().losses)
            skipped += reading.result().counts
    finally:
        sampler.is_stopped = True  # After a fault or Ctrl-C, a thread must not finish a large file first.
        pool.shutdown(cancel_futures=True)
    for item, lost in zip(inputs, losses, strict=True):
        lost.require_few(item.name, spec.max_skipped)
    if skipped:
        listener(Notice(f"Left out: {describe_skips(skipped)}."))
    return sampler.lowest.in_order()
