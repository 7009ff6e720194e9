"""DNA as normalised text: one run of A, C, G and T on each line.

The input is FASTA, a sequence on each line, or DNABERT's lines of overlapping k-mers. Case is ignored, U is T, and
a run ends at an ambiguous base and at the end of its record. A long run is cut into lines that overlap by k - 1
bases, so that each of its k-mers is on exactly one.
"""

from typing import Any

import numpy as np

from maskmill.arrays import Array, offsets_of
from maskmill.kernels import copy, inlined, kernel
from maskmill_pipeline.corpus.faults import Faults
from maskmill_pipeline.corpus.lines import CR, LF, Text
from maskmill_pipeline.corpus.records import Records

LINE_KMERS = 30_000  # Under half a piece, so that pieces are cut only between lines.
_LONGEST_WORD = 32

# What a byte is. A base is its upper-case letter.
_FOREIGN, _AMBIGUOUS, _SPACE, _LINE_END, _HEADER = range(5)
_KINDS = np.full(256, _FOREIGN, np.uint8)
_KINDS[list(b"ACGTUacgtu")] = list(b"ACGTTACGTT")
_KINDS[list(b"NRYKMSWBDHVXnrykmswbdhvx-.*")] = _AMBIGUOUS
_KINDS[list(" \t\x1a\xa0\ufeff".encode())] = _SPACE
_KINDS[[LF, CR]] = _LINE_END
_KINDS[list(b">;")] = _HEADER

_COUNTS = ("ambiguous_bases", "short_runs", "broken_records")
_STATE = np.dtype(
    [
        *((name, "<i8") for name in (*_COUNTS, "k", "written", "run_start", "overlap", "runs", "size", "last_size")),
        *((name, "?") for name in ("fasta", "in_line", "ignoring", "skip")),
        *((name, "u1", _LONGEST_WORD) for name in ("word", "last_word")),
    ]
)


class NotDnaError(Exception):
    def __init__(self, lines_before: int, cause: str) -> None:
        self.lines_before, self.cause = lines_before, cause


class DnaCleaner:
    """As `LineCleaner`. Each line of its output is a document, unless the whole file is one."""

    def __init__(self, kmer_size: int, documents: str, faults: Faults, fasta: bool) -> None:
        self._faults, self._one_document = faults, documents == "file"
        self._state = np.zeros(1, _STATE)
        self._state[["k", "fasta", "skip"]] = kmer_size, fasta, faults.skip
        self._open_run = np.empty(0, np.uint8)
        self._lines_read = self._runs = 0

    def feed(self, block: bytes, final: bool = False) -> Text:
        data, ends = self._clean(block, final)
        lines = len(ends)
        if self._one_document:
            ends = np.array([len(data)] if final and self._runs else [], np.int64)
        return Text(data, ends, lines)

    def feed_records(self, records: Records) -> Text:
        bounds = zip(records.offsets[:-1].tolist(), records.offsets[1:].tolist(), strict=True)
        self._state["fasta"] = False
        cleaned = [self._clean(records.data[start:end].tobytes(), True)[0] for start, end in bounds]
        data = np.concatenate(cleaned)
        ends = np.flatnonzero(data == LF) + 1
        owners = np.searchsorted(offsets_of(np.array([len(part) for part in cleaned])), ends) - 1
        groups = None if records.groups is None else records.groups[owners]
        return Text(data, ends[:0] if self._one_document else ends, len(ends), groups)

    def _clean(self, block: bytes, final: bool) -> tuple[Array, Array]:
        raw, state = np.frombuffer(block + b"\n" * final, np.uint8), self._state[0]
        held = len(self._open_run)
        out = np.empty(held + len(raw) + 2 * _LONGEST_WORD * (2 + len(raw) // LINE_KMERS), np.uint8)
        ends = np.empty(len(out) // 2, np.int64)
        out[:held] = self._open_run
        state["written"], state["run_start"], state["runs"] = held, 0, 0
        if (at := _clean(raw, final, self._state, out, ends)) >= 0:
            character = block[at : at + 4].decode(errors="replace")[:1]
            cause = "its words are not overlapping k-mers (a sequence with spaces in it needs a FASTA header)"
            if _KINDS[raw[at]] in (_FOREIGN, _HEADER):
                cause = f"{character!r} is not a base of DNA"
            raise NotDnaError(self._lines_read + block.count(b"\n", 0, at), cause)
        self._lines_read += block.count(b"\n")
        self._runs += int(state["runs"])
        for name in _COUNTS:
            self._faults.counts[name] += int(state[name])
            state[name] = 0
        self._open_run = out[state["run_start"] : state["written"]]
        return out[: state["run_start"]], ends[: state["runs"]]


@inlined
def _end_run(state: Any, out: Array, ends: Array) -> None:
    length = state["written"] - state["run_start"]
    if length >= state["k"]:
        out[state["written"]] = LF
        state["run_start"] = ends[state["runs"]] = state["written"] + 1
        state["runs"] += 1
    state["short_runs"] += state["overlap"] < length < state["k"]
    state["written"], state["overlap"] = state["run_start"], 0


@inlined
def _add(state: Any, kind: Any, out: Array, ends: Array) -> None:
    if kind == _AMBIGUOUS:
        state["ambiguous_bases"] += 1
        _end_run(state, out, ends)
        return
    out[state["written"]] = kind
    state["written"] += 1
    overlap = state["k"] - 1
    if state["written"] - state["run_start"] == LINE_KMERS + overlap:
        _end_run(state, out, ends)
        copy(out, state["written"], out, state["written"] - 1 - overlap, overlap)
        state["written"], state["overlap"] = state["written"] + overlap, overlap


@inlined
def _end_word(state: Any, out: Array, ends: Array) -> bool:
    """A line's first word was added as it came. A later one must be the next k-mer, and adds its last base."""
    size, word, last_word = state["size"], state["word"], state["last_word"]
    if size and state["last_size"]:
        if size != state["last_size"] or size > _LONGEST_WORD:
            return False
        for at in range(size - 1):
            if word[at] != last_word[at + 1]:
                return False
        _add(state, word[size - 1], out, ends)
    if size:
        copy(last_word, 0, word, 0, _LONGEST_WORD)
        state["last_size"], state["size"] = size, 0
    return True


@kernel
def _clean(raw: Array, final: bool, states: Array, out: Array, ends: Array) -> int:
    """Append runs to `out` and their ends to `ends`. Returns the offset of a fault that stops the job, or -1."""
    state = states[0]
    for at in range(len(raw)):
        kind, valid = _KINDS[raw[at]], True
        if state["ignoring"] and kind != _LINE_END:
            continue
        if kind in (_SPACE, _LINE_END):
            valid = state["fasta"] or state["ignoring"] or _end_word(state, out, ends)
        elif kind == _HEADER and not state["in_line"]:
            state["fasta"] = state["ignoring"] = True
            if raw[at] == 0x3E:  # A line that starts with ";" is a comment.
                _end_run(state, out, ends)
        elif kind in (_FOREIGN, _HEADER):
            valid = False
        else:
            state["word"][min(state["size"], _LONGEST_WORD - 1)] = kind
            state["size"] += 1
            state["in_line"] = True
            if not state["last_size"]:
                _add(state, kind, out, ends)
        if not valid:
            if not state["skip"]:
                return at
            state["broken_records"] += 1
            state["ignoring"] = True
            _end_run(state, out, ends)
        if kind == _LINE_END:
            state["in_line"] = state["ignoring"] = False
            state["size"] = state["last_size"] = 0
            if not state["fasta"]:
                _end_run(state, out, ends)
    if final:
        _end_run(state, out, ends)
    return -1
