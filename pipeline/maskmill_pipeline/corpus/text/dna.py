"""DNA as normalised text: one run of A, C, G and T on each line.

The input is FASTA, a sequence on each line, or DNABERT's lines of overlapping k-mers. Case is ignored, U is T, and
a run ends at an ambiguous base and at the end of its record. A long run is cut into lines that overlap by k - 1
bases, so that each of its k-mers is on exactly one. Where k-mers do not overlap, a line is some whole windows.

Proteins are read the same way. Every letter is a residue, and stops and gaps are dropped, so a record is one run.
"""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskmill.corpus.faults import Faults
from maskmill.corpus.foreign import not_a_base
from maskmill.corpus.records import Records
from maskmill.numeric import draws
from maskmill.numeric.arrays import Array, offsets_of
from maskmill.numeric.kernels import copy, inlined, kernel
from maskmill_pipeline.corpus.text.clusters import ClusterFile, read_clusters
from maskmill_pipeline.corpus.text.lines import CR, LF, Text

LINE_KMERS = 30_000  # Under half a piece, so that pieces are cut only between lines.
_LINE_RESIDUES = 60_000  # More than any known protein has.
_LONGEST_WORD = 32

# What a byte is. A base is its upper-case letter.
_FOREIGN, _AMBIGUOUS, _SPACE, _LINE_END, _HEADER, _GAP = range(6)
_KINDS = np.full(256, _FOREIGN, np.uint8)
_KINDS[list(b"ACGTUacgtu")] = list(b"ACGTTACGTT")
_KINDS[list(b"NRYKMSWBDHVXnrykmswbdhvx-.*")] = _AMBIGUOUS
_KINDS[list(" \t\x1a\xa0\ufeff".encode())] = _SPACE
_KINDS[[LF, CR]] = _LINE_END
_KINDS[list(b">;")] = _HEADER
_PROTEIN_KINDS = _KINDS.copy()
_PROTEIN_KINDS[list(string.ascii_letters.encode())] = list(string.ascii_letters.upper().encode())
_PROTEIN_KINDS[list(b"-.*")] = _GAP

_COUNTS = ("ambiguous_bases", "short_runs", "leftover_bases")
_STATE = np.dtype(
    [
        *((name, "<i8") for name in (*_COUNTS, "k", "written", "run_start", "overlap", "runs", "size", "last_size")),
        *((name, "<i8") for name in ("stride", "line_bases", "case_bit", "headers", "broken", "dropped")),
        *((name, "?") for name in ("fasta", "in_line", "ignoring", "dropping", "skip")),
        *((name, "u1", _LONGEST_WORD) for name in ("word", "last_word")),
    ]
)


NOT_HELD_OUT = 1 << 63  # The group of all records but those that are named to be held out.
_NAME = re.compile(rb">[ \t]*(\S{0,1000})")
_OPEN_NAME = re.compile(rb">[ \t]*\S{0,1000}\Z")


@dataclass(frozen=True)
class DnaOptions:
    window_bases: int = 0  # The bases in an example whose k-mers do not overlap, and 0 if they do.
    keep_case: bool = False
    held_out: Sequence[str] = ()  # The names of records. Each is a group, numbered from 0.
    is_protein: bool = False
    clusters: ClusterFile | None = None  # With it, a record's group is its cluster.


class NotDnaError(Exception):
    def __init__(self, lines_before: int, cause: str) -> None:
        self.lines_before, self.cause = lines_before, cause


class DnaCleaner:
    """Normalises one stream, as `LineCleaner` does text. Each line is a document, unless the whole file is one."""

    def __init__(
        self, kmer_size: int, documents: str, faults: Faults, fasta: bool, options: DnaOptions, by_record: bool = False
    ) -> None:
        self._faults, self._one_document = faults, documents == "file"
        self._state = np.zeros(1, _STATE)
        self._state[["k", "fasta", "skip"]] = kmer_size, fasta, faults.skip
        window = options.window_bases
        line_bases = window * max(1, LINE_KMERS // window) if window else LINE_KMERS + kmer_size - 1
        self._is_protein, self._kinds = options.is_protein, _PROTEIN_KINDS if options.is_protein else _KINDS
        self._clusters = options.clusters and read_clusters(options.clusters)
        self._state[["stride", "line_bases", "case_bit"]] = (
            kmer_size if window else 1,
            _LINE_RESIDUES if options.is_protein else line_bases,
            0x20 if options.keep_case else 0,
        )
        self._held_out = {name.encode(): group for group, name in enumerate(options.held_out)}
        self._has_groups, self._group, self._open_name = by_record or bool(options.held_out), NOT_HELD_OUT, b""
        self._open_run = np.empty(0, np.uint8)
        self._lines_read = self._runs = 0

    def feed(self, block: bytes, final: bool = False) -> Text:
        block, self._open_name = self._open_name + block, b""
        if self._has_groups and not final and (unfinished := _OPEN_NAME.search(block, max(0, len(block) - 1100))):
            block, self._open_name = block[: unfinished.start()], unfinished[0]
        data, ends, headers = self._clean(block, final)
        lines = len(ends)
        if self._has_groups:
            groups = [self._group, *(self._group_of(block, at) for at in headers[:, 0].tolist())]
            self._group = groups[-1]
            owners = np.searchsorted(headers[:, 1], np.arange(lines), side="right")
            return Text(data, ends, lines, np.array(groups, np.uint64)[owners])
        if self._one_document:
            ends = np.array([len(data)] if final and self._runs else [], np.int64)
        return Text(data, ends, lines)

    def _group_of(self, block: bytes, header: int) -> int:
        """Return a header's group. It goes by the name, so that a chromosome is one group in all genomes."""
        found = _NAME.match(block, header)
        name = found[1] if found else b""
        if self._clusters and (cluster := self._clusters.group_of(name)) is not None:
            return cluster
        return self._held_out.get(name, NOT_HELD_OUT) if self._held_out else int(draws.stream("record", name.hex()))

    def feed_records(self, records: Records) -> Text:
        bounds = zip(records.offsets[:-1].tolist(), records.offsets[1:].tolist(), strict=True)
        self._state["fasta"] = False
        cleaned = [self._clean(records.data[start:end].tobytes(), True)[0] for start, end in bounds]
        data = np.concatenate(cleaned)
        ends = np.flatnonzero(data == LF) + 1
        owners = np.searchsorted(offsets_of(np.array([len(part) for part in cleaned])), ends) - 1
        groups = None if records.groups is None else records.groups[owners]
        return Text(data, ends[:0] if self._one_document else ends, len(ends), groups)

    def _clean(self, block: bytes, final: bool) -> tuple[Array, Array, Array]:
        """Return the finished runs, their ends, and for each header its offset and the runs before it."""
        raw, state = np.frombuffer(block + b"\n" * final, np.uint8), self._state[0]
        held = len(self._open_run)
        out = np.empty(held + len(raw) + 2 * _LONGEST_WORD * (2 + len(raw) // LINE_KMERS), np.uint8)
        ends = np.empty(len(out) // 2, np.int64)
        out[:held] = self._open_run
        state["written"], state["run_start"], state["runs"], state["headers"] = held, 0, 0, 0
        headers = np.empty((block.count(b">"), 2), np.int64)
        if (at := _clean(raw, self._kinds, final, self._state, out, ends, headers)) >= 0:
            character = block[at : at + 4].decode(errors="replace")[:1]
            cause = "its words are not overlapping k-mers (a sequence with spaces in it needs a FASTA header)"
            if self._kinds[raw[at]] in (_FOREIGN, _HEADER):
                cause = f"{character!r} is not a letter of proteins" if self._is_protein else not_a_base(character)
            elif self._is_protein:
                cause = "it is not one protein (a sequence with spaces in it needs a FASTA header)"
            raise NotDnaError(self._lines_read + block.count(b"\n", 0, at), cause)
        self._lines_read += block.count(b"\n")
        self._runs += int(state["runs"])
        for name in _COUNTS:
            self._faults.counts[name] += int(state[name])
            state[name] = 0
        # A line of FASTA is only a part of its record.
        self._faults.counts["broken_lines" if state["fasta"] else "broken_records"] += int(state["broken"])
        self._faults.lose(
            "bytes", int(state["dropped"]), f"it holds what is not {'a protein' if self._is_protein else 'DNA'}"
        )
        state["broken"] = state["dropped"] = 0
        self._open_run = out[state["run_start"] : state["written"]]
        return out[: state["run_start"]], ends[: state["runs"]], headers[: state["headers"]]


@inlined
def _end_run(state: Any, out: Array, ends: Array) -> None:
    """End the open run with a line end, or drop it if it is shorter than k."""
    length = state["written"] - state["run_start"]
    if length >= state["k"]:
        state["leftover_bases"] += length % state["stride"]
        state["written"] -= length % state["stride"]
        out[state["written"]] = LF
        state["run_start"] = ends[state["runs"]] = state["written"] + 1
        state["runs"] += 1
    state["short_runs"] += state["overlap"] < length < state["k"]
    state["written"], state["overlap"] = state["run_start"], 0


@inlined
def _add(state: Any, kind: Any, out: Array, ends: Array) -> None:
    """Append a base to the open run. An ambiguous base ends the run, and so does a full line."""
    if kind == _AMBIGUOUS:
        state["ambiguous_bases"] += 1
        _end_run(state, out, ends)
        return
    out[state["written"]] = kind
    state["written"] += 1
    overlap = state["k"] - state["stride"]
    if state["written"] - state["run_start"] == state["line_bases"]:
        _end_run(state, out, ends)
        copy(out, state["written"], out, state["written"] - 1 - overlap, overlap)
        state["written"], state["overlap"] = state["written"] + overlap, overlap


@inlined
def _end_word(state: Any, out: Array, ends: Array) -> bool:
    """End a word in a line of k-mers, and return whether it overlaps the word before.

    A line's first word was added as it came. A later one adds only its last base.
    """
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
def _clean(raw: Array, kinds: Array, final: bool, states: Array, out: Array, ends: Array, headers: Array) -> int:
    """Append the runs in `raw` to `out` (both uint8), their ends to `ends`, and fill `headers` [count, 2].

    `kinds` [256] says what each byte is. Return the offset of a fault that stops the reading, or -1. `states` [1]
    carries over from block to block.
    """
    state = states[0]
    for at in range(len(raw)):
        kind, valid = kinds[raw[at]], True
        if state["ignoring"] and kind != _LINE_END:
            state["dropped"] += state["dropping"]
            continue
        if kind in (_SPACE, _LINE_END):
            valid = state["fasta"] or state["ignoring"] or _end_word(state, out, ends)
        elif kind == _HEADER and not state["in_line"]:
            state["fasta"] = state["ignoring"] = True
            if raw[at] == 0x3E:  # A line that starts with ";" is a comment.
                _end_run(state, out, ends)
                headers[state["headers"], 0], headers[state["headers"], 1] = at, state["runs"]
                state["headers"] += 1
        elif kind in (_FOREIGN, _HEADER):
            valid = False
        elif kind != _GAP:
            state["word"][min(state["size"], _LONGEST_WORD - 1)] = kind
            state["size"] += 1
            state["in_line"] = True
            if not state["last_size"]:
                _add(state, kind | (raw[at] & state["case_bit"]) * (kind != _AMBIGUOUS), out, ends)
        if not valid:
            if not state["skip"]:
                return at
            state["broken"] += 1
            state["dropped"] += 1
            state["ignoring"] = state["dropping"] = True
            _end_run(state, out, ends)
        if kind == _LINE_END:
            state["in_line"] = state["ignoring"] = state["dropping"] = False
            state["size"] = state["last_size"] = 0
            if not state["fasta"]:
                _end_run(state, out, ends)
    if final:
        _end_run(state, out, ends)
    return -1
