"""Reading a corpus as Scan does, without Beam."""

import itertools

from maskmill.events import ignore
from maskmill.numeric.arrays import offsets_of
from maskmill.specs.data import CorpusSettings
from maskmill_pipeline.corpus.files import divide, find_inputs
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey


def pieces_of(batches):
    for batch in batches:
        for (start, end), row in zip(itertools.pairwise(offsets_of(batch.table["bytes"])), batch.table, strict=True):
            yield batch.text[start:end].tobytes().decode(), row


def documents_of(batches):
    return "".join(text + "\uffff" * int(row["last"]) for text, row in pieces_of(batches)).split("\uffff")[:-1]


def read_batches(path, split_size=1 << 20, kmer_size=None, split_by=None, keep_layout=False, unpackers=1, **options):
    """All pieces, and the counts of what was left out."""
    settings, progress = CorpusSettings(inputs=[path], **options), []
    inputs = survey(find_inputs([str(path)], [], str(path.parent / "out"), ignore, settings), settings, ignore)
    reader = Reader(settings, inputs[0].choice, Purpose(kmer_size, split_by, keep_layout=keep_layout))
    spans = [
        span
        for split in divide(inputs, lambda _, name: reader.division(name), split_size, unpackers)
        for span in split.spans
    ]
    batches = [batch for span in spans for batch in reader.read(span, progress.append)]
    assert sum(progress) == sum(inputs[0].files.values())
    return batches, +reader.faults.counts


def read(path, split_size=1 << 20, **options):
    return documents_of(read_batches(path, split_size, **options)[0])


def read_skipping(path, split_size=1 << 20, **options):
    batches, counts = read_batches(path, split_size, on_error="skip", **options)
    return documents_of(batches), counts
