"""FASTQ, as dnaio parses it. Its reads go on as FASTA, without their qualities."""

from collections.abc import Iterator
from typing import Any

from maskmill.corpus.decoding import Place
from maskmill.corpus.faults import RECORD_LIMIT, too_large
from maskmill.corpus.formats.base import CorpusFile, Format
from maskmill.corpus.unpacking import BlockStream

_BLOCK_BASES = 1 << 20


class Fastq(Format):
    title = "FASTQ"
    suffixes = (".fastq", ".fq")
    opening = r"\s*@[^\r\n]*(\r*\n|\r)([A-Za-z.]+\s+\+[^\r\n]*\s+[!-~]|[ACGTUNacgtun]{1000})"
    extra, modules = "pipeline", ("dnaio",)
    is_dna = True

    def blocks(self, file: CorpusFile) -> Iterator[bytes]:
        records, size = [], 0
        for read in _Reads(file):
            records.append(f">{read.name}\n{read.sequence}\n\n\n")  # Four lines still, for the place in an error.
            if (size := size + len(records[-1])) > _BLOCK_BASES:
                yield "".join(records).encode()
                records, size = [], 0
        yield "".join(records).encode()


class _Reads:
    """A file's reads up to its first broken one. No later one can be told for sure, as qualities may start with @."""

    def __init__(self, file: CorpusFile) -> None:
        self._file, self._count, self._bytes_since_read = file, 0, 0

    def __iter__(self) -> Iterator[Any]:
        import dnaio

        blocks, sound_bytes = self._blocks(), 0
        stream: Any = BlockStream(blocks)
        try:
            for read in dnaio.FastqReader(stream):
                self._count, self._bytes_since_read = self._count + 1, 0
                sound_bytes += len(read.name) + 2 * len(read) + 6
                yield read
        except dnaio.FastqFormatError as error:
            cause = f"not a read of four lines ({error.message.partition('. The')[0][:100]})"
            self._file.faults.broken(Place(self._file.text, 4 * self._count), cause)
            self._file.faults.lose("bytes", stream.tell() + sum(map(len, blocks)) - sound_bytes, cause)

    def _blocks(self) -> Iterator[bytes]:
        """Yield the file with bare LFs as its line ends, and without the blank lines around it."""
        has_line_feeds, gap, last = "\n" in self._file.text.head, b"", b""
        for text in self._file.text.texts():
            block = text.encode("ascii", "replace")  # dnaio refuses any other character, even in a name.
            self._bytes_since_read += len(block)
            if self._bytes_since_read > RECORD_LIMIT + len(block):
                raise too_large(Place(self._file.text, 4 * self._count))
            block = gap + block.replace(b"\r", b"" if has_line_feeds else b"\n")
            block = block if last else block.lstrip()
            if b" \n" in block or b"\t\n" in block:
                block = b"\n".join(line.rstrip() for line in block.split(b"\n")[:-1]) + block[block.rindex(b"\n") :]
            content = block.rstrip(b"\n\t \x1a")
            gap, last = block[len(content) :], (last + content[-3:])[-3:]
            yield content
        yield b"\n\n" if last == b"\n\n+" else b""  # The last read may be empty.
