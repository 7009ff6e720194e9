"""A few megabytes of text from all over a corpus, read in seconds whatever its size."""

import bisect
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from maskmill.numeric.arrays import offsets_of
from maskmill_pipeline.corpus.files import Input, Span
from maskmill_pipeline.corpus.reading import Reader
from maskmill_pipeline.corpus.text.pieces import PIECE, Pieces

WINDOWS, WINDOW_BYTES = 64, 1 << 16
_MOST_FILES_A_WINDOW = 16
# What may be read, in all, of files that can only be read from their start.
_STREAM_BYTES, _STREAM_SECONDS = 256 << 20, 3.0
_GOLDEN_RATIO = 0.6180339887


@dataclass
class Sample:
    parts: list[Pieces] = field(default_factory=list)
    text_bytes: float = 0  # An estimate for the whole corpus.
    bytes_read: int = 0  # Bytes of text, kept or not.
    seconds: float = 0  # The time that reading took, without the wait for each file's first bytes.
    is_whole: bool = False

    def joined(self) -> Pieces:
        texts, tables = [part.text for part in self.parts], [part.table for part in self.parts]
        return Pieces(
            np.concatenate([np.empty(0, np.uint8), *texts]), np.concatenate([np.empty(0, PIECE), *tables]), 0
        )


def take_sample(inputs: Sequence[Input], readers: Sequence[Reader]) -> Sample:
    """Read windows from all over the inputs, each with its own reader. A small corpus is read whole."""
    reader_of = {path: reader for item, reader in zip(inputs, readers, strict=True) for path in item.files}
    files = [(path, size) for item in inputs for path, size in item.files.items() if size]
    starts = list(itertools.accumulate((size for _, size in files), initial=0))
    sample, total = Sample(), starts[-1]
    if total <= WINDOWS * WINDOW_BYTES and len(files) <= WINDOWS * _MOST_FILES_A_WINDOW:
        spans = [Span(path, 0, size, True, number) for number, (path, size) in enumerate(files)]
        sample.text_bytes = total * _read(sample, reader_of, spans, WINDOWS)
        sample.is_whole = sum(len(part.text) for part in sample.parts) == round(sample.text_bytes)
        return sample

    # One place in each equal part of the bytes, unevenly, so that no period of the corpus can mislead.
    offsets = defaultdict(list)
    for window in range(WINDOWS):
        place = int((window + window * _GOLDEN_RATIO % 1) * total / WINDOWS)
        index = bisect.bisect(starts, place) - 1
        offsets[index].append(place - starts[index])
    for index, places in offsets.items():
        path, size = files[index]
        if size <= WINDOW_BYTES:
            stop = min(bisect.bisect(starts, starts[index] + WINDOW_BYTES) - 1, index + _MOST_FILES_A_WINDOW)
            spans = [Span(other, 0, length, True, at) for at, (other, length) in enumerate(files[index:stop], index)]
        elif reader_of[path].can_start_anywhere(path):
            firsts = (min(place, size - WINDOW_BYTES) for place in places)
            spans = [Span(path, first, first + WINDOW_BYTES, False, index) for first in firsts]
        else:
            spans = [Span(path, 0, size, True, index)]
        sample.text_bytes += total * len(places) / WINDOWS * _read(sample, reader_of, spans, len(places))
    return sample


def _read(sample: Sample, reader_of: Mapping[str, Reader], spans: Sequence[Span], windows: int) -> float:
    """Add about so many windows, taken evenly from the spans. Return the bytes of text for each byte of file."""
    steps: list[int] = []
    kept: list[Pieces] = []
    stride, size, started = 1, 0, None
    batches = (batch for span in spans for batch in reader_of[span.path].read(span, steps.append, glance=True))
    numbers = itertools.count()
    for batch in batches:
        started = started or time.perf_counter()
        size += len(batch.text)
        kept += [window for window in _windows(batch) if next(numbers) % stride == 0]
        if sum(len(window.text) for window in kept) > 1.5 * (windows + 1) * WINDOW_BYTES and len(kept) > 1:
            kept, stride = kept[::2], 2 * stride
        spent = max(size / _STREAM_BYTES, (time.perf_counter() - started) / _STREAM_SECONDS)
        if spent > windows / WINDOWS and size > windows * WINDOW_BYTES and len(spans) == 1:
            break
    sample.parts += kept
    sample.bytes_read += size
    sample.seconds += time.perf_counter() - (started or time.perf_counter())
    return size / max(1, sum(steps))


def _windows(batch: Pieces) -> Iterable[Pieces]:
    """Yield runs of whole pieces of about a window each. They are copies, so that the batch can be freed."""
    offsets = offsets_of(batch.table["bytes"])
    firsts = np.unique(offsets[:-1] // WINDOW_BYTES, return_index=True)[1].tolist()
    for first, last in itertools.pairwise([*firsts, len(batch.table)]):
        yield Pieces(batch.text[offsets[first] : offsets[last]].copy(), batch.table[first:last].copy(), 0)
