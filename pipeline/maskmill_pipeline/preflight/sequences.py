"""A first look at a corpus that may hold DNA or proteins."""

import re
from collections.abc import Sequence

from maskmill.corpus.formats import FORMATS
from maskmill.errors import InputError
from maskmill.events import Listener, Notice, ignore
from maskmill.phrases import Phrase
from maskmill.specs.data import CorpusSettings
from maskmill.specs.recipes import Alphabet
from maskmill_pipeline.advice import is_dna
from maskmill_pipeline.corpus.files import Input
from maskmill_pipeline.corpus.first_parts import FirstParts
from maskmill_pipeline.corpus.reading import Purpose, Reader
from maskmill_pipeline.corpus.survey import survey
from maskmill_pipeline.corpus.text.clusters import ClusterFile, read_clusters

_WHOLE_NAME = re.compile(r"(?m)^>[ \t]*(\S+)\s")


def alphabet_of(inputs: Sequence[Input], settings: CorpusSettings) -> Alphabet:
    """Return what the first file that has any text holds. Outside FASTA, only nothing but bases is not text."""
    for item in survey(inputs[:1], settings, ignore):
        reader = Reader(settings, item.choice, Purpose())
        for span in item.whole_spans():
            for part in FirstParts(span.path, span.end, settings, item.choice.company):
                if (kind := part.format()).is_dna:
                    return kind.alphabet(part.file) or "dna"
            for pieces in reader.read(span, lambda _: None):
                if len(pieces.text):
                    return "dna" if is_dna(pieces.text[: 1 << 16].tobytes().decode(errors="ignore")) else "text"
    return "text"


def check_clusters(table: ClusterFile, inputs: Sequence[Input], settings: CorpusSettings, listener: Listener) -> None:
    """Refuse a table that has none of an input's first records, and warn if it lacks some."""
    for item in inputs:
        parts = FirstParts(*next(iter(item.files.items())), settings, item.choice.company)
        head = next((part.file.text.head for part in parts if part.format() is FORMATS["fasta"]), "")
        names = _WHOLE_NAME.findall(head.replace("\r", "\n"))
        if not names:
            raise InputError(
                Phrase("{clusters} goes by the names of FASTA records, and {} has none.", item.name),
                Phrase("For a table, give its column of clusters as {split_by}."),
            )
        lacking = [name for name in names if read_clusters(table).group_of(name.encode()) is None]
        cause = f"{table.path} lacks {len(lacking):,} of the first {len(names):,} records of {item.name}"
        if len(lacking) == len(names):
            raise InputError(f"{cause}, such as {lacking[0]}.", "Name each by the first word of its header.")
        if lacking:
            listener(Notice(f"{cause}, such as {lacking[0]}. Each counts as a cluster of its own.", warning=True))
