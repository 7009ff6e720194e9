"""Which files the inputs name, and how they are divided into even units of work."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from maskmill.errors import InputError
from maskmill.events import Listener, Notice
from maskmill.listing import expand
from maskmill_pipeline.corpus.formats import format_of_name

_PAPERWORK = re.compile(
    r"(?i)(readme|licen[cs]e|md5sum|checksums?)(\.(md|txt|rst))?|dataset_infos?\.json|_(common_)?metadata"
)
_OPENING_COST = 4096  # In bytes of reading, so that a split of tiny files is as much work as any other.


@dataclass(frozen=True)
class Input:
    """One INPUT or --eval-input, and the size of each of its files, in reading order."""

    name: str
    split: str
    files: dict[str, int]


@dataclass(frozen=True)
class Span:
    """The documents of a file that start in this range of bytes."""

    path: str
    start: int
    end: int
    whole: bool
    file: int = 0  # Its number among all inputs' files.


@dataclass(frozen=True)
class InputSplit:
    source: int
    spans: list[Span]


def find_inputs(train: Sequence[str], held_out: Sequence[str], out: Path, listener: Listener) -> list[Input]:
    """Training inputs, then held-out ones. A file is read once, and a held-out file is never trained on."""
    seen: set[str] = set()
    found: dict[str, list[Input]] = {"train": [], "eval": []}
    for split, names in (("eval", held_out), ("train", train)):
        for name in names:
            paths = list(dict.fromkeys(expand(name, out.resolve(), lambda found: _without_paperwork(found, listener))))
            files = {path: Path(path).stat().st_size for path in paths if path not in seen}
            if len(files) < len(paths):
                listener(Notice(f"{name}: skipping {len(paths) - len(files):,} file(s) that another input names."))
            seen.update(files)
            found[split].append(Input(name, split, files))
    if not any(item.files for item in found["train"]):
        raise InputError(f"{', '.join(train)}: every file is also an --eval-input. Leave some for training.")
    return found["train"] + found["eval"]


def _without_paperwork(files: list[Path], listener: Listener) -> list[Path]:
    """A folder of tables or genomes comes with a README and the like. In a folder of text, that is text too."""
    paperwork = {file for file in files if _PAPERWORK.fullmatch(file.name)}
    if not paperwork or not any(format_of_name(file) for file in files if file not in paperwork):
        return files
    listener(Notice(f"Skipping {', '.join(sorted({file.name for file in paperwork}))}: not part of the corpus."))
    return [file for file in files if file not in paperwork]


def total_bytes(inputs: Sequence[Input]) -> int:
    return sum(size for item in inputs for size in item.files.values())


def divide(inputs: Sequence[Input], is_divisible: Callable[[str], bool], split_size: int) -> list[InputSplit]:
    """Cut large files and pack small ones, keeping the corpus's order."""
    splits, numbers = [], itertools.count()
    for source, item in enumerate(inputs):
        load = split_size
        for (path, size), number in zip(item.files.items(), numbers, strict=False):
            parts = -(-size // split_size) if size > split_size and is_divisible(path) else 1
            for part in range(parts):
                span = Span(path, size * part // parts, size * (part + 1) // parts, parts == 1, number)
                cost = span.end - span.start + _OPENING_COST
                if load + cost > split_size:
                    splits.append(InputSplit(source, []))
                    load = 0
                splits[-1].spans.append(span)
                load += cost
    return splits
