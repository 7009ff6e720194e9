"""An unpacked file as a stream of UTF-8, whatever its encoding."""

import codecs
import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from maskmill.corpus.faults import RECORD_LIMIT, too_large
from maskmill.corpus.foreign import binary_file, refuse_known_signature
from maskmill.corpus.unpacking import HEAD_BYTES, Unpacker
from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.storage.text_files import encoding_of

_UNDECODABLE = "\udc80"  # No decoder gives a lone surrogate for valid input.
_SURE_GUESS = 0.1  # Below this confidence chardet has seen too little text to tell.


def _mark_undecodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return _UNDECODABLE * (error.end - error.start), error.end


codecs.register_error("maskmill.mark", _mark_undecodable)


class Decoder:
    """Reads one file, from its start unless it is restricted."""

    def __init__(self, unpacker: Unpacker, encoding: str | None) -> None:
        self.name, self.faults, self._bytes, self._stated = unpacker.source.name, unpacker.faults, unpacker, encoding
        refuse_known_signature(self.name, unpacker.head)
        self.encoding = encoding_of(unpacker.head, encoding)
        self.start = len(codecs.BOM_UTF8) if self.encoding == "utf-8-sig" else 0
        self.encoding = self.encoding.removesuffix("-sig")
        unpacker.pass_over(self.start)
        self.head = codecs.getincrementaldecoder(self.encoding)("replace").decode(unpacker.head[self.start :])
        self.can_seek = not unpacker.is_packed and self.encoding == "utf-8"
        self.is_restricted = False

    @contextlib.contextmanager
    def again(self) -> Iterator["Decoder"]:
        """Read the file from its start, for a look that neither stops at a fault nor counts it."""
        with self._bytes.again() as unpacker:
            yield Decoder(unpacker, self._stated)

    def require_text(self) -> None:
        """Refuse what --encoding or --on-error skip would turn into junk without a word."""
        if self.encoding.startswith(("utf-16", "utf-32")):
            return
        head = self._bytes.head
        if "\0" in self.head and not is_utf8(head):
            raise binary_file(self.name, head)
        if self.encoding != "utf-8" and not head.isascii() and is_utf8(head):
            convert = f"save any file that is in {self.encoding} as UTF-8 (`iconv -f {self.encoding} -t utf-8`)"
            raise InputError(
                Phrase("{} is UTF-8, which {encoding} would garble.", self.name, encoding=self.encoding),
                Phrase("Leave {encoding} out, and {}.", convert),
            )

    def restrict(self, start: int, end: int) -> None:
        """Read only this range of bytes from here on. The decoder must be one that `can_seek`."""
        self._bytes.restrict(start, end)
        self.start, self.is_restricted = start, True

    def restrict_packed(self, boundary: str, owned: range) -> None:
        """Read only the documents of this range of the unpacked bytes. The text must be UTF-8."""
        start, self.is_restricted = self._bytes.restrict_packed(boundary, owned), True
        if owned.start:
            self.start = start
        else:
            self._bytes.pass_over(self.start)

    def blocks(self) -> Iterator[bytes]:
        """Yield UTF-8, which is not checked if the file is that already and a fault in it would stop the reading."""
        if self.encoding == "utf-8" and not self.faults.skip:
            return self._bytes.blocks()
        return (text.encode(errors="surrogatepass") for text in self.texts())

    def texts(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)("maskmill.mark" if self.faults.skip else "strict")
        for block in itertools.chain(self._bytes.blocks(), [None]):
            try:
                text = decoder.decode(block or b"", final=block is None)
            except UnicodeDecodeError as error:
                raise self.undecodable(self._bytes.offset - len(error.object) + error.start) from None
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
        with self.again() as again:
            again._bytes.end_at(offset)
            counts = [(text.count("\n"), text.count("\r")) for text in again.texts()]
        line_feeds, returns = map(sum, zip(*counts, strict=True))
        return 1 + int(line_feeds or returns)

    def undecodable(self, offset: int) -> InputError:
        place = f"{self.name}, line {self.line_at(offset):,} (byte {offset:,})"
        return InputError(f"{place}: not valid {self.encoding.upper()}.", self._fix_for(offset))

    def _fix_for(self, offset: int) -> str:
        """Name the one fix that suits this file, as the other would garble it."""
        with self.again() as again:
            nearby, end = b"", again.start
            for block in again._bytes.blocks():
                nearby, end = nearby[-HEAD_BYTES:] + block, end + len(block)
                if end > offset + HEAD_BYTES:
                    break
        at = offset - (end - len(nearby))
        sample = nearby[max(0, at - HEAD_BYTES) : at + HEAD_BYTES]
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


def is_utf8(head: bytes) -> bool:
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
