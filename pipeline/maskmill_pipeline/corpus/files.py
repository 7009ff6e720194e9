"""Which files the inputs name, and how they are divided into even units of work."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from maskmill.corpus.formats.choices import Choice
from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.phrases import Phrase
from maskmill.storage import absolute
from maskmill.storage.folder import is_url
from maskmill.storage.listing import expand, expand_url
from maskmill_pipeline.corpus.sidecars import paperwork_among, sidecars_among

_OPENING_COST = 4096  # In bytes of reading, so that a unit of tiny files is as much work as any other.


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
class Span:
    """A part of an input file: the documents that start in this range of bytes."""

    path: str
    start: int
    end: int
    whole: bool
    file: int = 0  # Its number among all inputs' files.


@dataclass(frozen=True)
class WorkUnit:
    """The spans of one input that a worker scans in one go."""

    source: int  # The input's number.
    spans: list[Span]
    choice: Choice = field(default_factory=Choice)


INPUT_LIST, UNIT_LIST = TypeAdapter(list[Input]), TypeAdapter(list[WorkUnit])  # To store them as JSON.


def find_inputs(train: Sequence[str], held_out: Sequence[str], out: str, listener: Listener) -> list[Input]:
    """List the training inputs, then the held-out ones. No file is read twice, or both trained on and held out."""
    skipped: set[str] = set()

    def without_paperwork(files: list[Path]) -> list[Path]:
        paperwork = paperwork_among(files)
        skipped.update(file.name for file in paperwork)
        return [file for file in files if file not in paperwork]

    listed = {name: _files_named(name, out, without_paperwork) for name in (*held_out, *train)}
    sidecars = sidecars_among({path for paths in listed.values() for path in paths})
    if names := sorted(skipped | {path.rpartition("/")[2] for path in sidecars}):
        more = f" and {len(names) - 10:,} more" if len(names) > 10 else ""
        listener(Notice(f"Skipping {', '.join(names[:10])}{more}: not part of the corpus."))

    seen: set[str] = set()
    found: dict[str, list[Input]] = {"train": [], "eval": []}
    for split, names in (("eval", list(held_out)), ("train", list(train))):
        for name in names:
            paths = {path: entry for path, entry in listed[name].items() if path not in sidecars}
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


def _files_named(name: str, out: str, sift: Callable[[list[Path]], list[Path]]) -> Mapping[str, tuple[int, str]]:
    if is_url(name):
        return expand_url(name, absolute(out), sift)
    statuses = ((path, Path(path).stat()) for path in expand(name, Path(absolute(out)).resolve(), sift))
    return {path: (status.st_size, str(status.st_ctime_ns)) for path, status in statuses}


def total_bytes(inputs: Sequence[Input]) -> int:
    return sum(size for item in inputs for size in item.files.values())


def divide(inputs: Sequence[Input], is_divisible: Callable[[str], bool], unit_size: int) -> list[WorkUnit]:
    """Make even units of work by cutting large files and packing small ones, in the corpus's order."""
    large = [path for item in inputs for path, size in item.files.items() if size > unit_size]
    with ThreadPoolExecutor(16) as pool:  # In a bucket, each takes some requests.
        divisible = set(itertools.compress(large, pool.map(is_divisible, large)))
    units, numbers = [], itertools.count()
    for source, item in enumerate(inputs):
        load = unit_size
        for (path, size), number in zip(item.files.items(), numbers, strict=False):
            parts = -(-size // unit_size) if path in divisible else 1
            for part in range(parts):
                span = Span(path, size * part // parts, size * (part + 1) // parts, parts == 1, number)
                cost = span.end - span.start + _OPENING_COST
                if load + cost > unit_size:
                    units.append(WorkUnit(source, [], item.choice))
                    load = 0
                units[-1].spans.append(span)
                load += cost
    return units
