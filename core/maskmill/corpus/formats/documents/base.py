"""What the formats share of which a file is one document."""

from collections.abc import Iterator

from maskmill.corpus.faults import BrokenRecordError
from maskmill.corpus.formats.base import CorpusFile, Format, Request
from maskmill.corpus.records import Records, batched
from maskmill.phrases import Phrase


class Document(Format):
    has_records = True
    limit: int  # The most bytes in a file, which has to be held whole.

    def extract(self, file: CorpusFile) -> str:
        """Return the text, with a line for each paragraph, or raise BrokenRecordError."""
        raise NotImplementedError

    def records(self, file: CorpusFile, request: Request) -> Iterator[Records]:
        try:
            text = self.extract(file)
        except BrokenRecordError as error:
            file.faults.broken(file.name, error)
            return
        yield from batched([request.record(file.name, text, {})], file.faults)

    def whole_text(self, file: CorpusFile) -> str:
        """Return the decoded file with LF as its line ends. Reading stops at the limit."""
        parts = []
        for part in file.text.texts():
            if file.unpacked.offset > self.limit:
                raise over_limit(self.title, self.limit)
            parts.append(part)
        text = "".join(parts).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        return text.replace("\ufeff", "").rstrip("\x1a")


def over_limit(title: str, limit: int) -> BrokenRecordError:
    return BrokenRecordError(
        f"it is over the limit of {limit >> 20} MiB for {title}", Phrase("Split it, or leave it out with {exclude}.")
    )
