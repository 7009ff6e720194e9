"""Which files the inputs name, and how they are divided into even units of work."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from maskmill.corpus.formats.choices import Choice
from maskmill.data.manifest import WORK_FOLDER
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.specs.cleaning import PART_NAME, RECORD
from maskmill.specs.data import CorpusSettings
from maskmill.storage import absolute, folder_at
from maskmill.storage.folder import is_url
from maskmill.storage.listing import expand_unchecked, expand_url, readable
from maskmill_pipeline.corpus.sidecars import ARCHIVE_NAME, paperwork_among, sidecars_among
from maskmill_pipeline.corpus.sifting import binary_among, company_of, is_accessory, is_excluded, listed

_OPENING_COST = 4096  # In bytes of reading, so that a unit of tiny files is as much work as any other.
_MOST_UNPACKERS = 16  # With so many, a compressed file takes little longer than unpacking it does.


@dataclass(frozen=True)
class Input:
    """One name that the user gave for training or for evaluation, with the size of each file in reading order."""

    name: str
    split: str
    files: dict[str, int]
    stamps: dict[str, str]  # What changes when a file does.
    choice: Choice = field(default_factory=Choice)  # The survey fills it in.

    def whole_spans(self) -> Iterable["Span"]:
        return (Span(path, 0, size, whole=True) for path, size in self.files.items())


@dataclass(frozen=True)
class Division:
    """How several workers share a file."""

    boundary: str = ""  # Where its text can be cut. Without it, the format or the archive finds a range's records.
    growth: float = 0  # If it is compressed, about how many bytes each of its own unpacks to.


@dataclass(frozen=True)
class Span:
    """A part of an input file: the documents that start in this range of bytes."""

    path: str
    start: int
    end: int
    whole: bool
    file: int = 0  # Its number among all inputs' files.
    division: Division | None = None


@dataclass(frozen=True)
class WorkUnit:
    """The spans of one input that a worker scans in one go."""

    source: int  # The input's number.
    spans: list[Span]
    choice: Choice = field(default_factory=Choice)


INPUT_LIST, UNIT_LIST = TypeAdapter(list[Input]), TypeAdapter(list[WorkUnit])  # To store them as JSON.


def find_inputs(
    train: Sequence[str], held_out: Sequence[str], out: str, listener: Listener, settings: CorpusSettings | None = None
) -> list[Input]:
    """List the training inputs, then the held-out ones. No file is read twice, or both trained on and held out."""
    sieve = _Sieve(settings or CorpusSettings(inputs=list(train)), out)
    named = {name: sieve.files_of(name, name in held_out) for name in (*held_out, *train)}
    sidecars = sidecars_among({path for paths in named.values() for path in paths})
    sieve.report(sidecars, listener)
    _refuse_unfinished_cleaning(path for paths in named.values() for path in paths)
    for names in filter(None, (train, held_out)):
        if not any(named[name] for name in names):
            raise InputError(Phrase("{}: {exclude} leaves no file.", ", ".join(names[:3])), "Narrow its patterns.")

    seen: set[str] = set()
    found: dict[str, list[Input]] = {"train": [], "eval": []}
    for split, names in (("eval", list(held_out)), ("train", list(train))):
        for name in names:
            paths = {path: entry for path, entry in named[name].items() if path not in sidecars}
            files = {path: size for path, (size, _) in paths.items() if path not in seen}
            if len(files) < len(paths):
                listener(Notice(f"{name}: skipping {len(paths) - len(files):,} file(s) that another input names."))
            seen.update(files)
            found[split].append(Input(name, split, files, {path: paths[path][1] for path in files}))
    if not any(item.files for item in found["train"]):
        raise InputError(
            Phrase("{}: every file is also an {eval_input}.", ", ".join(train)), "Leave some for training."
        )
    return found["train"] + found["eval"]


def _refuse_unfinished_cleaning(paths: Iterable[str]) -> None:
    parts = (path.rpartition("/") for path in paths)
    for folder in map(folder_at, {parent for parent, _, name in parts if PART_NAME.fullmatch(name)}):
        if folder.exists(WORK_FOLDER) and not folder.exists(RECORD):
            raise InputError(f"{folder} is not finished.", "Wait for it, or run the same `maskmill clean` again.")


class _Sieve:
    """Lists inputs, and keeps note of the files that it leaves out."""

    def __init__(self, settings: CorpusSettings, out: str) -> None:
        self._settings, self._out = settings, out
        self._skipped: set[str] = set()
        self._excluded: set[str] = set()
        self._idle_patterns = list(settings.exclude)
        self._has_archives = False
        self._with_splits: list[str] = []

    def files_of(self, name: str, is_held_out: bool) -> dict[str, tuple[int, str]]:
        """Return an input's files. One that is named itself is read or refused, and never skipped as no corpus."""
        if is_url(name):
            objects = expand_url(name, absolute(self._out), self._without_paperwork)
            return {path: objects[path] for path in self._sifted(name, list(objects), is_held_out)}
        paths = expand_unchecked(name, Path(absolute(self._out)).resolve(), self._without_paperwork)
        statuses = ((path, Path(path).stat()) for path in self._sifted(name, paths, is_held_out))
        return {path: (status.st_size, str(status.st_ctime_ns)) for path, status in statuses}

    def _sifted(self, name: str, paths: list[str], is_held_out: bool) -> list[str]:
        is_named, root = paths == [absolute(name)], _root_of(name, paths[0])
        self._has_archives |= any(map(ARCHIVE_NAME.search, paths))
        relative = {path: path.removeprefix(root).lstrip("/") for path in paths}
        if not (is_named and is_held_out):
            relative = self._without_excluded(root, relative)
        company = company_of(relative.values(), self._settings)
        junk = set() if is_named else {path for path in relative if is_accessory(relative[path], company)}
        kept = [path if is_url(path) else readable(path) for path in relative if path not in junk]
        junk |= set() if is_named else binary_among(kept, self._settings)
        if junk and len(junk) == len(relative):
            raise InputError(f"{name} holds no file that maskmill reads, only {listed(junk)}.", "Extract their text.")
        self._skipped |= junk
        splits = {relative[path].partition("/")[0] for path in kept if path.endswith(".arrow")}
        if "train" in splits and splits & {"test", "validation", "valid", "dev"}:
            self._with_splits.append(name)
        return [path for path in kept if path not in junk]

    def _without_excluded(self, root: str, relative: dict[str, str]) -> dict[str, str]:
        excluded = {path for path in relative if is_excluded(root, relative[path], self._settings.exclude)}
        self._excluded |= excluded
        self._idle_patterns = [
            idle for idle in self._idle_patterns if not any(is_excluded(root, relative[at], [idle]) for at in excluded)
        ]
        return {path: below for path, below in relative.items() if path not in excluded}

    def _without_paperwork(self, files: list[Path]) -> list[Path]:
        paperwork = paperwork_among(files)
        self._skipped.update(map(str, paperwork))
        return [file for file in files if file not in paperwork]

    def report(self, sidecars: set[str], listener: Listener) -> None:
        if skipped := self._skipped | sidecars:
            listener(Notice(f"Skipping {listed(skipped)}: not part of the corpus."))
        for folder in self._with_splits:
            cause = f"{folder} is a saved dataset with several splits, and all of them are read."
            fix = Phrase("To keep one out of training, name each split's folder, or use {exclude}.")
            listener(Notice(Phrase("{} {}", cause, fix), warning=True))
        if self._excluded:
            listener(Notice(Phrase("{exclude} leaves out {}.", listed(self._excluded))))
        for pattern in [] if self._has_archives else self._idle_patterns:
            listener(Notice(Phrase("{exclude} matches no file.", exclude=pattern), warning=True))


def _root_of(name: str, first_file: str) -> str:
    """Return the folder that an input is, or that holds its file, or that stands before its pattern."""
    if first_file == (whole := absolute(name)):
        return whole.rpartition("/")[0]
    return whole if first_file.startswith(f"{whole}/") else re.sub(r"/[^/]*[*?\[].*", "", whole)


def total_bytes(inputs: Sequence[Input]) -> int:
    return sum(size for item in inputs for size in item.files.values())


def divide(
    inputs: Sequence[Input], division_of: Callable[[Input, str], Division | None], unit_size: int, unpackers: int = 1
) -> list[WorkUnit]:
    """Make even units of work by cutting large files and packing small ones, in the corpus's order.

    Each worker that shares a compressed file unpacks it from its start. So such a file gets only as many as would
    else be idle, of the number of `unpackers`.
    """
    total = max(1, total_bytes(inputs))
    large = [(item, path) for item in inputs for path, size in item.files.items() if size > unit_size]
    with ThreadPoolExecutor(16) as pool:  # In a bucket, each takes some requests.
        divisions = dict(pool.map(lambda pair: (pair[1], division_of(*pair)), large))
    units, numbers = [], itertools.count()
    for source, item in enumerate(inputs):
        load = unit_size
        for (path, size), number in zip(item.files.items(), numbers, strict=False):
            parts = -(-size // unit_size) if (division := divisions.get(path)) else 1
            if division and division.growth:
                parts = max(1, min(parts, round(unpackers * size / total), _MOST_UNPACKERS))
            for part in range(parts):
                start, end = size * part // parts, size * (part + 1) // parts
                span = Span(path, start, end, parts == 1, number, division if parts > 1 else None)
                cost = span.end - span.start + _OPENING_COST
                if load + cost > unit_size:
                    units.append(WorkUnit(source, [], item.choice))
                    load = 0
                units[-1].spans.append(span)
                load += cost
    return units
