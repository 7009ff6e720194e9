"""Raw text to the stream of its normal form, which has its cuts, its line ends and its words' starts in it."""

from typing import Any, NamedTuple

import numpy as np

from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import copy, inlined, kernel
from maskmill_pipeline.corpus.text.lines import LF
from maskmill_pipeline.corpus.text.utf8 import is_continuation, read_character
from maskmill_pipeline.tokenizing.trie import ROOT, longest_match
from maskmill_pipeline.tokenizing.unigram.forms import CUT, JOINING, LINE_END, LONGEST_UNIT, PLAIN, START, Tables

_PADDING = 64  # The stream has so many bytes to spare, for wide loads.
_MOST_MISSING = 4096
_SPACE = ord(" ")


class Normalised(NamedTuple):
    stream: Array  # uint8
    offsets: Array  # int64 [parts + 1]
    is_irregular: Array  # bool [parts]. Such a part is left out of the stream.
    missing: Array  # int64 [_MOST_MISSING, 2]: where the text has units that the tables lack
    missing_count: Array  # int64 [1]

    def missing_units(self, text: Array) -> list[str]:
        starts, ends = self.missing[: self.missing_count[0]].T.tolist()
        data = text[: max(ends, default=0)].tobytes()
        return [unit.decode() for unit in {data[start:end] for start, end in zip(starts, ends, strict=True)}]


def normalise(text: Array, bounds: Array, cuts: Array, tables: Tables) -> Normalised:
    """Normalise the parts of `text` between `bounds`. The tables must have the kind of each of its characters."""
    normalised = Normalised(
        np.empty(4 * (bounds[-1] - bounds[0]) + len(cuts) + 16 * _PADDING, np.uint8),
        np.zeros(len(bounds), np.int64),
        np.zeros(len(bounds) - 1, np.bool_),
        np.empty((_MOST_MISSING, 2), np.int64),
        np.zeros(1, np.int64),
    )
    _normalise_parts(text, bounds, np.append(cuts, bounds[-1]), tables, normalised)
    return normalised


@kernel
def _normalise_parts(text: Array, bounds: Array, cuts: Array, tables: Tables, out: Normalised) -> None:
    """Fill `out` for `text` (uint8) with `bounds` [parts + 1]. The last of `cuts` is the end of the last part."""
    stream, cut = out.stream, 0
    for part in range(len(bounds) - 1):
        at, stop, written = bounds[part], bounds[part + 1], out.offsets[part]
        end, is_irregular = stop - (at < stop and text[stop - 1] == LF), False
        while at < stop:
            line_start, line_written, stripped_end = at, written, -1
            stream[written] = START
            written += 1
            while True:
                at, written = _write_plain(text, at, min(end, cuts[cut]), tables, stream, written)
                if cuts[cut] <= at and cuts[cut] < stop:
                    is_irregular |= cuts[cut] < at
                    stream[written] = CUT
                    written, cut = written + 1, cut + 1
                    continue
                if at == end or (text[at] == LF and tables.kinds[LF] == LINE_END):
                    break
                start, after = _unit_around(text, line_start, at, end, tables.kinds)
                is_irregular |= start < at and stream[written - 1] == CUT
                written, at = written - (at - start), after
                # A byte of text that is still to come takes two at most, unless it passes this check too.
                room = len(stream) - written - 2 * (bounds[-1] - after) - len(cuts) - 2 * _PADDING
                size, is_stripped = _write_unit(text, start, after, tables, out, written, room)
                is_irregular |= not size or (is_stripped and start == line_start)
                written, stripped_end = written + size, after if is_stripped else -1
            if tables.strips_lines and line_start < at:
                is_irregular |= text[line_start] == _SPACE or text[at - 1] == _SPACE or stripped_end == at
            if tables.folded:
                written = _fold(stream, line_written, written, tables.folded)
            stream[written] = CUT
            written, at = written + (at < stop), at + 1
        out.is_irregular[part] = is_irregular
        out.offsets[part + 1] = out.offsets[part] if is_irregular else written


@inlined
def _write_plain(text: Array, at: Any, stop: Any, tables: Tables, stream: Array, written: Any) -> tuple[Any, Any]:
    """Write the run of PLAIN characters at `at`, and return where it ends in the text and in the stream."""
    shift = written - at
    while at < stop:
        byte = text[np.uint64(at)]
        form = tables.ascii_forms[byte]
        if form:
            stream[np.uint64(at + shift)] = form
            at += 1
            continue
        code, size = read_character(text, at)
        if tables.kinds[np.uint64(code)] != PLAIN:
            break
        stream[np.uint64(at + shift)] = byte
        for later in range(at + 1, at + size):
            stream[np.uint64(later + shift)] = text[np.uint64(later)]
        at += size
    return at, at + shift


@inlined
def _unit_around(text: Array, line_start: Any, at: Any, stop: Any, kinds: Array) -> tuple[Any, Any]:
    """Return the start and the end of the unit of the character at `at`. If that joins, the one before is PLAIN."""
    code, size = read_character(text, at)
    start, end = at, at + size
    if kinds[code] == JOINING and start > line_start:
        start -= 1
        while is_continuation(text[start]):
            start -= 1
    while end < stop:
        code, size = read_character(text, end)
        if kinds[code] != JOINING:
            break
        end += size
    return start, end


@inlined
def _write_unit(
    text: Array, start: Any, end: Any, tables: Tables, out: Normalised, written: Any, room: Any
) -> tuple[Any, Any]:
    """Write a unit's form. Return its size, or 0 if it is missing, irregular or too large, and `is_stripped`."""
    unit, matched = longest_match(tables.units, ROOT, text, start, end)
    if matched < end:
        count = out.missing_count[0]
        if count < len(out.missing) and end - start <= LONGEST_UNIT:
            out.missing[count, 0], out.missing[count, 1], out.missing_count[0] = start, end, count + 1
        return 0, False
    size = tables.form_offsets[unit + 1] - tables.form_offsets[unit]
    if size > room:
        return 0, False
    copy(out.stream, written, tables.forms, tables.form_offsets[unit], size)
    return size, tables.is_stripped[unit]


@inlined
def _fold(stream: Array, start: Any, stop: Any, space: Any) -> Any:
    """Keep only the last space of each run, whose offset the library gives to the run. Return the new `stop`."""
    kept, stream[stop] = start, START
    for at in range(start, stop):
        following = at + 1
        while stream[np.uint64(following)] == CUT:
            following += 1
        byte = stream[np.uint64(kept)] = stream[np.uint64(at)]
        kept += (byte != space) | (stream[np.uint64(following)] != space)
    return kept
