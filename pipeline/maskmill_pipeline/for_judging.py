"""What `compare` and `run --budget` ask of the pipeline: some text from all over an input, read without a runner."""

import itertools
from typing import NamedTuple

from maskmill.data.manifest import describe_skips
from maskmill.events import Listener, Notice
from maskmill.numeric.arrays import offsets_of
from maskmill.specs.data import CorpusSettings
from maskmill.specs.recipes import Alphabet
from maskmill_pipeline.corpus.files import find_inputs
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.preflight.sampling import take_sample


class TextSample(NamedTuple):
    documents: list[str]
    text_bytes: float  # An estimate for the whole input.


def sample_text(settings: CorpusSettings, alphabet: Alphabet, out: str, listener: Listener) -> TextSample:
    """Return the documents of a small input, or a few megabytes of a large one. A very long one comes in pieces.

    A line of DNA or a protein is a run of capitals. `out` is a path that is not part of the input.
    """
    inputs = survey(find_inputs(settings.inputs, [], out, listener, settings), settings, listener)
    readers = [Reader(settings, item.choice, Purpose.of(alphabet)) for item in inputs]
    sample = take_sample(inputs, readers)
    pieces = sample.joined()
    for item, reader in zip(inputs, readers, strict=True):
        reader.faults.losses.require_few(item.name, settings.max_skipped)
        if skipped := describe_skips(reader.faults.counts):
            listener(Notice(f"Skipped in {item.name}: {skipped}.", warning=True))
    bounds = itertools.pairwise(offsets_of(pieces.table["bytes"]).tolist())
    return TextSample([pieces.text[start:end].tobytes().decode() for start, end in bounds], sample.text_bytes)
