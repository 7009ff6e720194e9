"""Normalised text: valid UTF-8 with each line ended by one LF, and where its documents end.

Lines are stripped and blank ones left out, unless the layout is kept. Then a document loses only the blank lines
before it and the white space after it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.corpus.faults import Faults
from maskmill.corpus.records import Records
from maskmill.numeric.arrays import Array
from maskmill.numeric.kernels import copy, inlined, kernel, load_uint64
from maskmill_pipeline.corpus.text.utf8 import checked_size, is_continuation, is_space, read_character

LF, CR = 0x0A, 0x0D
WHITESPACE_LIMIT = 1 << 20
_BYTE_ORDER_MARK = 0xFEFF
_IN_LINE, _IN_DOCUMENT, _LINES = 0, 1, 2


@dataclass(frozen=True)
class Text:
    """A stretch of normalised text. It may begin or end inside a document, or a line."""

    data: Array
    document_ends: Array
    lines: int
    groups: Array | None = None  # uint64: the group of each document that ends here


class InvalidUtf8Error(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


class EndlessWhitespaceError(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


class LineCleaner:
    """Normalises one stream. The result does not depend on how the stream is cut into blocks."""

    def __init__(self, documents: str, faults: Faults, keep_layout: bool = False) -> None:
        """`documents` is where one ends besides at the stream's end: "line", "blank-line", "record" or "file"."""
        self._rules = (keep_layout, documents == "line", documents == "blank-line")
        self._joins_records = documents == "file"
        self._state = np.zeros(3, np.int64)
        self._faults = faults
        self._undecided = b""
        self._offset = 0

    def feed(self, block: bytes, final: bool = False) -> Text:
        raw = np.frombuffer(self._undecided + block, np.uint8)
        out, ends = np.empty(len(raw) + 1, np.uint8), np.empty(len(raw) // 2 + 2, np.int64)
        self._state[_LINES] = 0
        copy_lines = _copy_with_layout if self._rules[0] else _copy_stripped_lines  # So only one is compiled.
        used, written, documents, valid = copy_lines(raw, final, (*self._rules[1:], True), self._state, out, ends)
        self._offset += used
        if not valid:
            raise InvalidUtf8Error(self._offset)
        self._undecided = raw[used:].tobytes()
        if len(self._undecided) > WHITESPACE_LIMIT:
            raise EndlessWhitespaceError(self._offset)
        return Text(out[:written], ends[:documents], int(self._state[_LINES]))

    def feed_records(self, records: Records) -> Text:
        count, size = len(records.offsets) - 1, records.offsets[-1] - records.offsets[0]
        out, ends = np.empty(size + count, np.uint8), np.empty(size // 2 + 2 * count, np.int64)
        yields = np.empty((count, 2), np.int64)
        self._state[_LINES] = 0
        _clean_records(
            records.data, records.offsets, *self._rules, not self._joins_records, self._state, out, ends, yields
        )
        self._faults.counts["empty_records"] += int(np.count_nonzero(yields[:, 0] == 0))
        written, documents = yields.sum(axis=0)
        groups = None if records.groups is None else np.repeat(records.groups, yields[:, 1])
        return Text(out[:written], ends[:documents], int(self._state[_LINES]), groups)


@inlined
def _find_line_end(raw: Array, at: Any) -> tuple[Any, bool]:
    """Return the next LF or CR, or else the last whole character's end, and whether the text up to it is valid."""
    while at < len(raw):
        while at + 8 <= len(raw):
            word = load_uint64(raw, at)
            if ((word - np.uint64(0x0E0E0E0E0E0E0E0E)) | word) & np.uint64(0x8080808080808080):
                break  # One of these eight bytes is a control or not ASCII.
            at += 8
        while at < len(raw) and CR < raw[at] < 0x80:
            at += 1
        if at == len(raw) or raw[at] == LF or raw[at] == CR:
            break
        size = 1 if raw[at] < 0x80 else checked_size(raw, at)
        if size <= 0:
            return at, size == 0
        at += size
    return at, True


@inlined
def _strip(raw: Array, start: Any, end: Any, leading: bool) -> tuple[Any, Any]:
    while leading and start < end:
        code, size = read_character(raw, start)
        if not is_space(code):
            break
        start += size
    while start < end:
        last = end - 1
        while is_continuation(raw[last]):
            last -= 1
        if not is_space(read_character(raw, last)[0]):
            break
        end = last
    return start, end


@inlined
def _line_breaks(raw: Array, at: Any, final: bool) -> tuple[Any, Any]:
    """Return how many line ends start here (0 if the next block decides), and the offset after them.

    CRs before an LF belong to it: converting a Windows file twice gives CR CR LF.
    """
    after = at
    while after < len(raw) and raw[after] == CR:
        after += 1
    if after < len(raw) and raw[after] == LF:
        return 1, after + 1
    if final and at == len(raw):
        return 1, after
    return (after - at if final or after < len(raw) else 0), after


@inlined
def _clean(
    raw: Array,
    final: bool,
    keep_layout: bool,
    end_at_line: bool,
    end_at_blank: bool,
    end_at_finish: bool,
    state: Array,
    out: Array,
    ends: Array,
) -> tuple[Any, Any, int, bool]:
    """Normalise `raw` into `out` (both uint8), and list where documents end in `ends`. `state` [3] carries over.

    Return the bytes used (or the offset of invalid ones), the bytes in `out`, the entries in `ends`, and whether the
    text is valid.
    """
    if keep_layout:
        return _copy_with_layout(raw, final, (end_at_line, end_at_blank, end_at_finish), state, out, ends)
    return _copy_stripped_lines(raw, final, (end_at_line, end_at_blank, end_at_finish), state, out, ends)


@kernel
def _copy_stripped_lines(
    raw: Array, final: bool, end_at: tuple[bool, bool, bool], state: Array, out: Array, ends: Array
) -> tuple[Any, Any, int, bool]:
    """Do `_clean`'s work, with each line stripped and the blank ones left out."""
    end_at_line, end_at_blank, end_at_finish = end_at
    at, written, documents = np.int64(0), np.int64(0), 0
    while True:
        stop, valid = _find_line_end(raw, at)
        if not valid or (final and stop < len(raw) and raw[stop] >= 0x80):
            return stop, written, documents, False
        start, end = _strip(raw, at, stop, not state[_IN_LINE])
        if start < end:
            copy(out, written, raw, start, end - start)
            written += end - start
            state[_IN_LINE] = state[_IN_DOCUMENT] = 1
        breaks, at = _line_breaks(raw, stop, final)
        if breaks == 0:  # Trailing space is left for the next block, which shows whether the line goes on.
            return end, written, documents, True
        blank = breaks > 1 or not state[_IN_LINE]
        if state[_IN_LINE]:
            out[written] = LF
            written += 1
            state[_IN_LINE] = 0
            state[_LINES] += 1
        finished = final and stop == len(raw)
        if state[_IN_DOCUMENT] and ((finished and end_at_finish) or end_at_line or (end_at_blank and blank)):
            ends[documents] = written
            documents += 1
            state[_IN_DOCUMENT] = 0
        if finished:
            return at, written, documents, True


@inlined
def _skip_gap(raw: Array, at: Any) -> tuple[Any, Any, Any]:
    """Pass over white space. Return its end, the start of its last line, and the line ends in it."""
    line_start, breaks = at, 0
    while at < len(raw):
        if raw[at] == LF or raw[at] == CR:
            count, at = _line_breaks(raw, at, True)
            line_start, breaks = at, breaks + count
            continue
        size = 1 if raw[at] < 0x80 else checked_size(raw, at)
        if size <= 0 or not is_space(read_character(raw, at)[0]):
            break
        at += size
    return at, line_start, breaks


@inlined
def _copy_gap(raw: Array, at: Any, stop: Any, out: Array, written: Any) -> Any:
    """Copy white space with each line end as one LF, and without byte-order marks. Return its end in `out`."""
    while at < stop:
        if raw[at] == CR:
            count, at = _line_breaks(raw, at, True)
            out[written : written + count] = LF
            written += count
            continue
        code, size = read_character(raw, at)
        if code != _BYTE_ORDER_MARK:
            copy(out, written, raw, at, size)
            written += size
        at += size
    return written


@kernel
def _copy_with_layout(
    raw: Array, final: bool, end_at: tuple[bool, bool, bool], state: Array, out: Array, ends: Array
) -> tuple[Any, Any, int, bool]:
    """Do `_clean`'s work and keep the layout. White space is written once more of its document is seen to follow."""
    end_at_line, end_at_blank, end_at_finish = end_at
    at, written, documents = np.int64(0), np.int64(0), 0
    while True:
        start, line_start, breaks = _skip_gap(raw, at)
        stop, valid = _find_line_end(raw, start)
        if not valid or (final and stop < len(raw) and raw[stop] >= 0x80):
            return stop, written, documents, False
        finished = start == stop
        if finished and not final:
            return at, written, documents, True
        parted = (end_at_line and breaks > 0) or (end_at_blank and breaks > 1)
        if state[_IN_LINE] and (finished or parted):
            out[written] = LF
            written += 1
            state[_IN_LINE] = 0
        if state[_IN_DOCUMENT] and (parted or (finished and end_at_finish)):
            ends[documents] = written
            documents += 1
            state[_IN_DOCUMENT] = 0
        if finished:
            return stop, written, documents, True
        if breaks or not state[_IN_LINE]:
            written = _copy_gap(raw, at if state[_IN_LINE] else line_start, start, out, written)
            state[_LINES] += 1
        else:  # The last block ended inside this line.
            start = at
        _, at = _strip(raw, start, stop, False)
        copy(out, written, raw, start, at - start)
        written += at - start
        state[_IN_LINE] = state[_IN_DOCUMENT] = 1


@kernel
def _clean_records(
    data: Array,
    offsets: Array,
    keep_layout: bool,
    end_at_line: bool,
    end_at_blank: bool,
    end_at_record: bool,
    state: Array,
    out: Array,
    ends: Array,
    yields: Array,
) -> None:
    """Clean each record as a stream of its own. `yields` [records, 2] gets its bytes in `out` and its documents."""
    written, documents = 0, 0
    for record in range(len(offsets) - 1):
        raw = data[offsets[record] : offsets[record + 1]]
        _, size, count, _ = _clean(
            raw, True, keep_layout, end_at_line, end_at_blank, end_at_record, state, out[written:], ends[documents:]
        )
        for document in range(documents, documents + count):
            ends[document] += written
        yields[record, 0], yields[record, 1] = size, count
        written, documents = written + size, documents + count
