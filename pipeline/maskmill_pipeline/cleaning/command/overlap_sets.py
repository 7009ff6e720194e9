"""Reading the test sets of --decontaminate. Every field of a record counts, so none has to be named."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from maskmill.corpus.archives import archive_of
from maskmill.corpus.faults import Faults
from maskmill.corpus.formats import format_of
from maskmill.corpus.formats.base import CorpusFile
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.numeric.arrays import offsets_of
from maskmill.phrases import Phrase
from maskmill.specs.cleaning import CleanSpec
from maskmill.specs.data import CorpusSettings
from maskmill.storage import open_file
from maskmill.storage.folder import Folder
from maskmill.system.units import byte_size
from maskmill_pipeline.cleaning.overlap import RunIndex
from maskmill_pipeline.cleaning.stages.cleaning import TEST_SETS
from maskmill_pipeline.cleaning.texts import Texts
from maskmill_pipeline.corpus.files import Input, Span, find_inputs
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey

_LARGEST_FILE, _TEXTS_AT_ONCE = 128_000_000, 20_000  # A file's records are all held at once.
_LIKELY_FIELDS = ("text", "question", "answer", "sentence", "sentence1", "premise", "prompt", "label")


def find_test_sets(spec: CleanSpec, listener: Listener) -> list[Input]:
    found = find_inputs(spec.decontaminate, [], spec.out, listener) if spec.decontaminate else []
    for path, size in (file for item in found for file in item.files.items()):
        if size > _LARGEST_FILE:
            cause = Phrase("{decontaminate}: {} is over the limit of {}.", path, byte_size(_LARGEST_FILE))
            raise InputError(cause, "Name test sets there, and not the corpus.")
    return found


def store_index(test_sets: list[Input], run_words: int, scratch: Folder, listener: Listener) -> None:
    texts = (text for item in test_sets for text in _texts_of(item))
    blocks = iter(lambda: list(itertools.islice(texts, _TEXTS_AT_ONCE)), [])
    index = RunIndex.of(map(Texts.of_strings, blocks), run_words)
    listener(Notice(f"The test sets have {len(index.runs):,} distinct runs of words and short texts."))
    with scratch.writer(TEST_SETS) as file:
        np.save(file, index.runs)
        np.save(file, index.is_length)


def _texts_of(item: Input) -> Iterator[str]:
    """Yield a test set's texts. The corpus's settings for reading say nothing of these files."""
    has_text = False
    for span in item.whole_spans():
        try:
            for text in _texts_in(span):
                has_text = has_text or bool(text.strip())
                yield text
        except InputError as error:
            fix = (
                "Correct the file, and save it as UTF-8 text, CSV, JSON Lines or Parquet."
                if error.field
                else error.fix
            )
            raise InputError(Phrase("{decontaminate}: {}", str(error.cause)), fix) from None
    if not has_text:
        raise InputError(Phrase("{decontaminate}: {} holds no text.", item.name), "Check the path.")


def _texts_in(span: Span) -> Iterator[str]:
    settings = CorpusSettings(inputs=[span.path], strip_markup=True)
    with open_file(span.path) as raw:
        file = CorpusFile(raw, settings, Faults(skip=False))
        kind = None if archive_of(file) else format_of(file)
        if kind and kind.has_fields and not kind.fixed_fields:
            for _, row in kind.whole_records(file, _LIKELY_FIELDS).rows:
                yield from (fields := list(_strings_in(row)))
                yield " ".join(fields)  # A short question and its answer may be long enough together.
            return
    (item,) = survey(find_inputs([span.path], [], "", ignore), settings, ignore)
    for pieces in Reader(settings, item.choice, Purpose()).read(span, lambda _: None):
        texts = Texts(pieces.text, offsets_of(pieces.table["bytes"]))
        for text in map(texts.__getitem__, range(len(texts))):
            yield from (text, *text.splitlines())  # Each line may be an item, or a part of a wrapped one.


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(inner)
