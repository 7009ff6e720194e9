"""A file as a stream of UTF-8, whatever its compression and encoding. Both are recognised by content."""

import codecs
import io
import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from xopen import xopen

from maskmill.corpus.faults import RECORD_LIMIT, Faults, too_large
from maskmill.corpus.foreign import binary_file, refuse_known_signature
from maskmill.errors import InputError, MaskmillError
from maskmill.phrases import Phrase
from maskmill.storage import open_file
from maskmill.storage.text_files import encoding_of

BLOCK_BYTES = 1 << 20
_HEAD_BYTES, _STEP_BYTES, _CAREFUL_STEP_BYTES = 1 << 16, 1 << 18, 1 << 9
_UNDECODABLE = "\udc80"  # No decoder gives a lone surrogate for valid input.
_ZSTD_FRAME, _ZSTD_SKIPPABLE_FRAME = b"\x28\xb5\x2f\xfd", re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
_SURE_GUESS = 0.1  # Below this confidence chardet has seen too little text to tell.


def _mark_undecodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _UNDECODABLE * (error.end - error.start), error.end


codecs.register_error("maskmill.mark", _mark_undecodable)


class _Unnamed(io.BufferedIOBase):
    """A file without its name, which xopen would trust over its content. Browsers unpack files but keep the name."""

    def __init__(self, file: Any) -> None:
        for method in ("read", "read1", "readinto", "seek", "tell", "readable", "seekable"):
            setattr(self, method, getattr(file, method))


def unpacking_memory(magic: bytes) -> int:
    """Return the window that a zstd file with these first bytes needs in memory, and 0 for any other file."""
    if not magic.startswith(_ZSTD_FRAME) or len(magic) < 6:
        return 0
    if magic[4] & 0x20:  # One segment, whose size stands in the next one to eight bytes.
        return int.from_bytes(magic[5 : 5 + (1 << (magic[4] >> 6))], "little")
    return (8 + (magic[5] & 7)) << (7 + (magic[5] >> 3))


class Decoder:
    """Reads one file, from its start unless it is restricted."""

    def __init__(self, file: BinaryIO, encoding: str | None, faults: Faults) -> None:
        self.name, self.faults, self._file, self._stated = str(file.name), faults, file, encoding
        file.seek(0)
        from_pzstd = _ZSTD_SKIPPABLE_FRAME.match(file.read(4))  # xopen does not know that opening.
        file.seek(0)
        stored: Any = _Unnamed(file)
        self._stream: Any = xopen(stored, "rb", threads=0, format="zst" if from_pzstd else None)
        self._offset, self._end = 0, sys.maxsize
        self._step = _CAREFUL_STEP_BYTES if faults.skip and self._stream is not stored else _STEP_BYTES
        self._unread = self._read(_HEAD_BYTES)
        refuse_known_signature(self.name, self._unread)
        self.encoding = encoding_of(self._unread, encoding)
        self.start = len(codecs.BOM_UTF8) if self.encoding == "utf-8-sig" else 0
        self.encoding = self.encoding.removesuffix("-sig")
        self._unread = self._unread[self.start :]
        self.head = codecs.getincrementaldecoder(self.encoding)("replace").decode(self._unread)
        self.can_seek = self._stream is stored and self.encoding == "utf-8"

    def require_text(self) -> None:
        """Refuse what --encoding or --on-error skip would turn into junk without a word."""
        if self.encoding.startswith(("utf-16", "utf-32")):
            return
        if "\0" in self.head and not _is_utf8(self._unread):
            raise binary_file(self.name, self._unread)
        if self.encoding != "utf-8" and not self._unread.isascii() and _is_utf8(self._unread):
            convert = f"save any file that is in {self.encoding} as UTF-8 (`iconv -f {self.encoding} -t utf-8`)"
            raise InputError(
                Phrase("{} is UTF-8, which {encoding} would garble.", self.name, encoding=self.encoding),
                Phrase("Leave {encoding} out, and {}.", convert),
            )

    def restrict(self, start: int, end: int) -> None:
        """Read only this range of bytes from here on. The decoder must be one that `can_seek`."""
        self._stream.seek(start)
        self.start, self._offset, self._end, self._unread = start, start, end, b""

    def _read(self, size: int) -> bytes:
        """Read in small steps, as the step that meets the cut in a cut-off archive gives nothing."""
        parts, stop = [], min(self._offset + size, self._end)
        try:
            while self._offset < stop and (part := self._stream.read1(min(stop - self._offset, self._step))):
                parts.append(part)
                self._offset += len(part)
        except (MaskmillError, MemoryError):
            raise
        except Exception as error:  # Each codec has its own kinds.
            if getattr(error, "errno", None):  # The disk's fault, not the file's.
                raise
            self._give_up(error)
        return b"".join(parts)

    def _give_up(self, error: Exception) -> None:
        """Stop at a codec's error. Text before a cut is sound, but other damage spoils the whole file.

        A codec may notice damage only at the end, by a checksum.
        """
        is_cut = self._offset > 0 and (isinstance(error, EOFError) or str(error).startswith("Not a gzipped"))
        if not self.faults.skip:
            effect = "use what comes before" if is_cut else "leave the file out"
            raise InputError(
                f"{self.name} is damaged or cut off after about {self._offset:,} unpacked bytes ({error}).",
                Phrase("Copy or download it again, or pass {on_error} to {}.", effect, on_error="skip"),
            ) from None
        if is_cut:
            self.faults.counts["cut_off_files"] += 1
        else:
            self.faults.lose_file(self.name, self._file.seek(0, 2), str(error))
        self._end = self._offset

    def _raw_blocks(self) -> Iterator[bytes]:
        for block in itertools.chain([self._unread], iter(lambda: self._read(BLOCK_BYTES), b"")):
            self.faults.losses.seen["bytes"] += len(block)
            yield block

    def blocks(self) -> Iterator[bytes]:
        """Yield UTF-8, which is not checked if the file is that already and a fault in it would stop the reading."""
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
            if self.faults.skip and (count := text.count(_UNDECODABLE)):
                self.faults.counts["undecodable_bytes"] += count
                self.faults.lose("bytes", count, f"it is not valid {self.encoding.upper()}")
                text = text.replace(_UNDECODABLE, "")
            yield text

    def lines(self) -> Iterator[str]:
        """Yield each line with its end."""
        count, rest = 0, b""
        for text in self.texts():
            lines = (rest + text.encode(errors="surrogatepass")).splitlines(keepends=True)
            if lines and len(lines[0]) > RECORD_LIMIT:
                raise too_large(Place(self, count))
            rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
            count += len(lines)
            yield from map(bytes.decode, lines)
        if rest:
            yield rest.decode()

    def line_at(self, offset: int) -> int:
        """Return the line of this byte of the unpacked file. It reads the file again, so only errors ask for it."""
        with open_file(self.name) as file:
            again = Decoder(file, self._stated, Faults(skip=True))
            again._unread, again._end = again._unread[: max(0, offset - again.start)], offset
            counts = [(text.count("\n"), text.count("\r")) for text in again.texts()]
        line_feeds, returns = map(sum, zip(*counts, strict=True))
        return 1 + int(line_feeds or returns)

    def undecodable(self, offset: int) -> InputError:
        place = f"{self.name}, line {self.line_at(offset):,} (byte {offset:,})"
        return InputError(f"{place}: not valid {self.encoding.upper()}.", self._fix_for(offset))

    def _fix_for(self, offset: int) -> str:
        """Name the one fix that suits this file, as the other would garble it."""
        with open_file(self.name) as file:
            again = Decoder(file, self._stated, Faults(skip=True))
            nearby, end = b"", again.start
            for block in again._raw_blocks():
                nearby, end = nearby[-_HEAD_BYTES:] + block, end + len(block)
                if end > offset + _HEAD_BYTES:
                    break
        at = offset - (end - len(nearby))
        sample = nearby[max(0, at - _HEAD_BYTES) : at + _HEAD_BYTES]
        if self.encoding.startswith(("utf-16", "utf-32")) or _is_mostly(self.encoding, sample):
            fix = Phrase("Repair it, or pass {on_error} to leave such bytes out.", on_error="skip")
            return "The text around it is sound. " + fix
        import chardet

        telling = b"\n".join(re.findall(rb"[^\n]{0,80}[\x80-\xff][^\n]{0,400}", sample))
        guess = chardet.detect(telling, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
        name = codecs.lookup(guess["encoding"]).name if guess["encoding"] and guess["confidence"] > _SURE_GUESS else ""
        name = name if name and not name.startswith("utf") else "cp1252"
        excerpt = nearby[:at].rpartition(b"\n")[2] + nearby[at : at + 30].partition(b"\n")[0]
        reading = Phrase(
            "With {encoding} it reads {}.", repr(excerpt.decode(name, "replace").strip()[-60:]), encoding=name
        )
        other = Phrase("name the file's own encoding; {on_error} would leave such bytes out", on_error="skip")
        return Phrase("{} If that is wrong, {}.", reading, other)


def _is_utf8(head: bytes) -> bool:
    """Return whether the bytes are UTF-8, of which the last character may be cut short."""
    return "\udc80" not in codecs.getincrementaldecoder("utf-8")("maskmill.mark").decode(head)


def _is_mostly(encoding: str, data: bytes) -> bool:
    """Return whether far more of the characters beyond ASCII decode in this encoding than do not."""
    text = data.decode(encoding, "maskmill.mark")
    failed, beyond_ascii = text.count(_UNDECODABLE), len(text) - len(text.encode("ascii", "ignore"))
    return beyond_ascii >= (2 if encoding == "utf-8" else 1000) * failed


@dataclass(frozen=True)
class Place:
    """A line of a file, whose number is worked out only when it is shown."""

    decoder: Decoder
    lines_before: int  # Counted from where the decoder started.

    def __str__(self) -> str:
        return f"{self.decoder.name}, line {self.decoder.line_at(self.decoder.start) + self.lines_before:,}"
