"""A file as a stream of UTF-8, whatever its compression and encoding. Both are recognised by content."""

import bz2
import codecs
import gzip
import itertools
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from maskmill.errors import InputError
from maskmill.storage import open_file
from maskmill.text_files import detect_encoding
from maskmill_pipeline.corpus.faults import RECORD_LIMIT, Faults, too_large

BLOCK_BYTES = 1 << 20
_MAGIC_BYTES, _HEAD_BYTES, _STEP_BYTES = 16, 1 << 16, 1 << 18
_UNDECODABLE = "\udc80"  # No decoder gives a lone surrogate for valid input.


def _open_zstd(file: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(file, "zstd")


_COMPRESSIONS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a ZIP archive or an Office document",
    rb"%PDF-": "a PDF",
    rb"(?s).{257}ustar[ \x00]": "a tar archive",
    rb"PAR1\x15": "a Parquet file in an archive, or with another --input-format",
}


def _decompressor(head: bytes) -> Callable[[BinaryIO], Any] | None:
    return next((opener for magic, opener in _COMPRESSIONS.items() if re.match(magic, head)), None)


def _mark_undecodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _UNDECODABLE * (error.end - error.start), error.end


codecs.register_error("maskmill.mark", _mark_undecodable)


class Decoder:
    """Reads one file, from its start unless it is restricted."""

    def __init__(self, file: BinaryIO, encoding: str | None, faults: Faults) -> None:
        self.name, self.faults = str(file.name), faults
        file.seek(0)
        opener = _decompressor(file.read(_MAGIC_BYTES))
        file.seek(0)
        self._stream: Any = opener(file) if opener else file
        self._offset, self._end = 0, sys.maxsize
        self._unread = self._read(_HEAD_BYTES)
        for magic, kind in _NOT_TEXT.items():
            if re.match(magic, self._unread):
                raise InputError(f"{self.name} is {kind}, not text. Extract its text, or leave it out of the input.")
        self.encoding, self.start = detect_encoding(self._unread, encoding)
        self._unread = self._unread[self.start :]
        self.head = self._unread.decode(self.encoding, "replace")
        self.can_seek = not opener and self.encoding == "utf-8"

    def restrict(self, start: int, end: int) -> None:
        """Read only this range of bytes. For a decoder that `can_seek`."""
        self._stream.seek(start)
        self.start, self._offset, self._end, self._unread = start, start, end, b""

    def _read(self, size: int) -> bytes:
        """In steps, so that a cut-off archive gives what comes before the cut."""
        parts, stop = [], min(self._offset + size, self._end)
        try:
            while self._offset < stop and (part := self._stream.read1(min(stop - self._offset, _STEP_BYTES))):
                parts.append(part)
                self._offset += len(part)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):  # The disk's fault, not the file's.
                raise
            if not self.faults.skip:
                raise InputError(
                    f"{self.name} is damaged or cut off after about {self._offset:,} unpacked bytes ({error}). "
                    "Copy or download it again, or pass --on-error skip to use what comes before."
                ) from None
            self.faults.counts["cut_off_files"] += 1
            self._end = self._offset
        return b"".join(parts)

    def _raw_blocks(self) -> Iterator[bytes]:
        yield self._unread
        while block := self._read(BLOCK_BYTES):
            yield block

    def blocks(self) -> Iterator[bytes]:
        """UTF-8, which is not checked if the file is that already and a fault in it would stop the job."""
        if self.encoding == "utf-8" and not self.faults.skip:
            return self._raw_blocks()
        return (text.encode(errors="surrogatepass") for text in self.texts())

    def texts(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)("maskmill.mark" if self.faults.skip else "strict")
        for block in itertools.chain(self._raw_blocks(), [None]):
            try:
                text = decoder.decode(block or b"", final=block is None)
            except UnicodeDecodeError as error:
                raise self.undecodable(self._offset - len(error.object) + error.start) from None
            if self.faults.skip and _UNDECODABLE in text:
                self.faults.counts["undecodable_bytes"] += text.count(_UNDECODABLE)
                text = text.replace(_UNDECODABLE, "")
            yield text

    def lines(self) -> Iterator[list[bytes]]:
        """Batches of valid lines with their ends, for formats whose records are lines."""
        count, rest = 0, b""
        for text in self.texts():
            lines = (rest + text.encode(errors="surrogatepass")).splitlines(keepends=True)
            if lines and len(lines[0]) > RECORD_LIMIT:
                raise too_large(Place(self, count))
            rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
            count += len(lines)
            yield lines
        yield [rest] if rest else []

    def line_at(self, offset: int) -> int:
        """The line of this byte of the unpacked file. It is counted only for an error, as a split starts anywhere."""
        with open_file(self.name) as file:
            again = Decoder(file, self.encoding, Faults(skip=True))
            again._unread, again._end = again._unread[: max(0, offset - again.start)], offset
            counts = [(text.count("\n"), text.count("\r")) for text in again.texts()]
        line_feeds, returns = map(sum, zip(*counts, strict=True))
        return 1 + int(line_feeds or returns)

    def undecodable(self, offset: int) -> InputError:
        return InputError(
            f"{self.name}, line {self.line_at(offset):,} (byte {offset:,}): not valid {self.encoding.upper()}. Name "
            "the file's encoding, as in --encoding cp1252, or pass --on-error skip to leave such bytes out."
        )


@dataclass(frozen=True)
class Place:
    decoder: Decoder
    lines_before: int  # Of those that the decoder has given.

    def __str__(self) -> str:
        return f"{self.decoder.name}, line {self.decoder.line_at(self.decoder.start) + self.lines_before:,}"
