"""Plain text and FASTA, which have no fields. Their lines go to the kernels as they are."""

import re

from maskmill.corpus.boundaries import BLANK_LINE, LINE_END
from maskmill.corpus.foreign import NOT_BASES
from maskmill.corpus.formats.base import CorpusFile, Format
from maskmill.corpus.formats.choices import Choice
from maskmill.specs.recipes import Alphabet


class PlainText(Format):
    title = "plain text"

    def can_start_anywhere(self, file: CorpusFile) -> bool:
        return file.text.can_seek

    def boundary(self, file: CorpusFile, choice: Choice) -> str | None:
        return LINE_END if file.settings.documents == "line" else BLANK_LINE


class Fasta(Format):
    title = "FASTA"
    suffixes = (".fa", ".fasta", ".fna", ".ffn", ".fas", ".fsa", ".faa")
    opening = r"\s*>[^\r\n]*\s+((?i:[ACGTUN]{20})|[A-Z]{30})"
    is_dna = True

    def boundary(self, file: CorpusFile, choice: Choice) -> str | None:
        return r"\n(?=>)"

    def alphabet(self, file: CorpusFile) -> Alphabet | None:
        letters = re.sub(r"(?m)^\s*[>;].*|\s", "", file.text.head.replace("\r", "\n")).upper()[:8192]
        if len(letters) >= 20 and sum(map(letters.count, NOT_BASES)) > 0.1 * len(letters):
            return "protein"
        return "dna" if len(letters) >= 100 and sum(map(letters.count, "ACGTUN")) > 0.9 * len(letters) else None
