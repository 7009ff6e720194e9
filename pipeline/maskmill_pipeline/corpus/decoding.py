"""A file as a stream of UTF-8, whatever its compression and encoding. Both are recognised by content."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from maskmill.errors import InputError
from maskmill.text_files import detect_encoding

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 4096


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
    rb"PAR1\x15": "a Parquet file",
}


def _decompressor(head: bytes) -> Callable[[BinaryIO], Any] | None:
    return next((opener for magic, opener in _COMPRESSIONS.items() if re.match(magic, head)), None)


def is_plain_utf8(path: str, encoding: str | None) -> bool:
    """Whether reading can start in the middle of the file."""
    with Path(path).open("rb") as file:
        head = file.read(HEAD_BYTES)
    return _decompressor(head) is None and detect_encoding(head, encoding)[0] == "utf-8"


class Decoder:
    """Reads one file from its start. Text that is UTF-8 already is passed on unchecked."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._name = file.name
        opener = _decompressor(file.read(HEAD_BYTES))
        file.seek(0)
        self._stream = opener(file) if opener else file
        self._offset = 0
        self._head = self._read(HEAD_BYTES)
        for magic, kind in _NOT_TEXT.items():
            if re.match(magic, self._head):
                raise InputError(f"{self._name} is {kind}, not text. Extract its text, or leave it out of the input.")
        self.encoding, self.mark_length = detect_encoding(self._head, encoding)

    def _read(self, size: int) -> bytes:
        try:
            data: bytes = self._stream.read(size)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InputError(
                f"{self._name} is damaged or cut off after about {self._offset:,} unpacked bytes ({error}). "
                "Copy or download it again."
            ) from None
        self._offset += len(data)
        return data

    def _raw_blocks(self) -> Iterator[bytes]:
        yield self._head[self.mark_length :]
        while block := self._read(BLOCK_BYTES):
            yield block

    def blocks(self) -> Iterator[bytes]:
        if self.encoding == "utf-8":
            yield from self._raw_blocks()
            return
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line = 1
        try:
            for block in self._raw_blocks():
                text = decoder.decode(block)
                line += text.count("\n")
                yield text.encode(errors="surrogatepass")
            yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(self.encoding, "replace").count("\n")
            offset = self._offset - len(error.object) + error.start
            raise undecodable(self._name, line, offset, self.encoding) from None


def has_text(path: str, encoding: str | None) -> bool:
    with Path(path).open("rb") as file:
        return any(block.strip() for block in Decoder(file, encoding).blocks())


def undecodable(path: str, line: int, offset: int, encoding: str) -> InputError:
    return InputError(
        f"{path}, line {line:,} (byte {offset:,}): not valid {encoding.upper()}. Name the file's encoding, as in "
        "--encoding cp1252, or leave it out if it is not text."
    )


def invalid_utf8_at(path: str, offset: int) -> InputError:
    """The error for this offset of the unpacked file. Lines are counted only now, as a split starts anywhere."""
    with Path(path).open("rb") as file:
        decoder = Decoder(file, "utf-8")
        line, left = 1, offset - decoder.mark_length
        for block in decoder.blocks():
            line += block.count(b"\n", 0, left)
            if (left := left - len(block)) <= 0:
                break
    return undecodable(path, line, offset, "utf-8")
