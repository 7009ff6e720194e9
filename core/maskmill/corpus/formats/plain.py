"""Plain text and FASTA, which have no fields. Their lines go to the kernels as they are."""

from maskmill.corpus.foreign import refuse_proteins
from maskmill.corpus.formats.base import CorpusFile, Format


class PlainText(Format):
    title = "plain text"

    def can_start_anywhere(self, file: CorpusFile) -> bool:
        return file.text.can_seek


class Fasta(Format):
    title = "FASTA"
    suffixes = (".fa", ".fasta", ".fna", ".ffn", ".fas", ".fsa", ".faa")
    opening = r"\s*>[^\r\n]*\s+((?i:[ACGTUN]{20})|[A-Z]{30})"
    is_dna = True

    def check(self, file: CorpusFile) -> None:
        refuse_proteins(file.name, file.text.head)
