"""A task's file as records: through the readers of corpora, or as CoNLL, which only tasks come in."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from maskmill.corpus.faults import Faults
from maskmill.corpus.formats import FORMATS, format_of, suffix_of
from maskmill.corpus.formats.base import CorpusFile, WholeRecords
from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.specs.data import CorpusSettings
from maskmill.specs.tasks import TaskSettings
from maskmill.storage import open_file

CONLL = "CoNLL"
_CONLL_SUFFIXES = (".conll", ".bio", ".iob", ".iob2")
_TAGGED_WORD = re.compile(r"\S+((?:\t+\S+)*?|(?: +\S+)*?)[ \t]+(O|[BIESLUM]-\S+)")
_COMMENT = re.compile(r"-DOCSTART-|# ?[\w.]+ ?= ")


def read_records(path: str, settings: TaskSettings, likely_fields: Collection[str], faults: Faults) -> WholeRecords:
    stated = settings.input_format
    reading = settings.model_dump(include={"separator", "header", "quoting", "encoding"})
    reading |= {"inputs": [path], "input_format": None if stated == "conll" else stated}
    with open_file(path) as raw:
        file = CorpusFile(raw, CorpusSettings.parse(reading), faults)
        found = format_of(file)
        if stated == "conll" or (not stated and not found.magic and _is_conll(file)):
            return WholeRecords(list(_sentences(file)), CONLL)
        if not found.magic and not file.text.head.strip():
            raise InputError(f"{path} is empty.", "Give a file of labelled rows.")
        if not found.has_records and "\t" in file.text.head:
            found = FORMATS["tsv"]
        if not found.has_fields or found.fixed_fields:
            raise InputError(
                f"{path} is read as {found.title}, which has no labels.",
                Phrase("Give a table, JSON Lines, Parquet or CoNLL, or say which it is with {input_format}."),
            )
        return found.whole_records(file, likely_fields)


def _is_conll(file: CorpusFile) -> bool:
    """Know CoNLL by its name, or by its tags, as it is often named .txt or .tsv."""
    lines = [line.strip() for line in file.text.head.splitlines()[:500] if line.strip()]
    tags = [found[2] for line in lines if len(line) < 300 and (found := _TAGGED_WORD.fullmatch(line))]
    return suffix_of(file.name) in _CONLL_SUFFIXES or ("O" in tags and len(tags) > 0.8 * len(lines))


def _sentences(file: CorpusFile) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each sentence's columns by their numbers, and the first and the last also as "tokens" and "tags"."""
    for block in _blocks(file.text.lines()):
        width = max(2, *(len(cells) for _, cells in block))
        if short := next((number for number, cells in block if len(cells) < width), None):
            file.faults.broken(f"{file.name}, line {short:,}", "a word or its tag is missing")
            continue
        columns = [list(column) for column in zip(*(cells for _, cells in block), strict=True)]
        numbered = {str(number): column for number, column in enumerate(columns, 1)}
        yield f"line {block[0][0]:,}", {**numbered, "tokens": columns[0], "tags": columns[-1]}


def _blocks(lines: Iterable[str]) -> Iterator[list[tuple[int, list[str]]]]:
    """Yield the runs of lines between empty ones, with each line's number and cells."""
    block: list[tuple[int, list[str]]] = []
    for number, line in enumerate(lines, 1):
        if line.strip() and (block or not _COMMENT.match(line)):
            cells = re.split(r" *\t[ \t]*" if "\t" in line.strip() else " +", line.strip(" \t\r\n"))
            block.append((number, cells))
        elif block:
            yield block
            block = []
    if block:
        yield block
