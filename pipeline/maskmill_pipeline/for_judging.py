"""What `maskmill compare` asks of the pipeline: some text from all over an input, read here and without a runner."""

import itertools

from maskmill.data.manifest import describe_skips
from maskmill.events import Listener, Notice
from maskmill.numeric.arrays import offsets_of
from maskmill.specs.data import CorpusSettings
from maskmill.specs.recipes import Alphabet
from maskmill_pipeline.corpus.files import find_inputs
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.preflight.sampling import take_sample


def sample_documents(settings: CorpusSettings, alphabet: Alphabet, out: str, listener: Listener) -> list[str]:
    """Return the documents of a small input, or a few megabytes of a large one. A very long one comes in pieces.

    A line of DNA or a protein is a run of capitals. `out` is a path that is not part of the input.
    """
    inputs = survey(find_inputs(settings.inputs, [], out, listener, settings), settings, listener)
    readers = [Reader(settings, item.choice, Purpose.of(alphabet)) for item in inputs]
    pieces = take_sample(inputs, readers).joined()
    for item, reader in zip(inputs, readers, strict=True):
        reader.faults.losses.require_few(item.name, settings.max_skipped)
        if skipped := describe_skips(reader.faults.counts):
            listener(Notice(f"Skipped in {item.name}: {skipped}.", warning=True))
    bounds = itertools.pairwise(offsets_of(pieces.table["bytes"]).tolist())
    return [pieces.text[start:end].tobytes().decode() for start, end in bounds]
