"""A file's bytes with its compression taken off, which is recognised by content."""

import contextlib
import io
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from xopen import xopen

from maskmill.corpus.boundaries import between_boundaries
from maskmill.corpus.faults import Faults
from maskmill.errors import InputError, MaskmillError
from maskmill.phrases import Phrase

BLOCK_BYTES, HEAD_BYTES = 1 << 20, 1 << 16
_STEP_BYTES, _CAREFUL_STEP_BYTES = 1 << 18, 1 << 9
_GROWTH_SAMPLE_BYTES = 16 << 20
_ZSTD_FRAME, _ZSTD_SKIPPABLE_FRAME = b"\x28\xb5\x2f\xfd", re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")


@dataclass(frozen=True)
class Source:
    """A file, or a member of an archive, which can be opened more than once."""

    name: str
    open: Callable[[], BinaryIO]
    member: str = ""  # Its path inside the archive.
    can_jump: bool = True  # Whether going back in it is quick.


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


def is_damage(error: Exception) -> bool:
    """Return whether a library's error is the file's fault, and neither the machine's nor one of our refusals."""
    return not (isinstance(error, MaskmillError | MemoryError) or getattr(error, "errno", None))


class Unpacker:
    """Reads one file once, from its start unless it is restricted. `head` is its first 64 KiB."""

    def __init__(self, file: BinaryIO, source: Source, faults: Faults) -> None:
        self.source, self.faults, self._file = source, faults, file
        file.seek(0)
        from_pzstd = _ZSTD_SKIPPABLE_FRAME.match(file.read(4))  # xopen does not know that opening.
        file.seek(0)
        stored: Any = _Unnamed(file)
        self._stream: Any = xopen(stored, "rb", threads=0, format="zst" if from_pzstd else None)
        self.is_packed = self._stream is not stored
        self.offset, self._end = 0, sys.maxsize
        self.has_given_up = False  # It has met damage, counted it, and ended early.
        self._step = _CAREFUL_STEP_BYTES if faults.skip and self.is_packed else _STEP_BYTES
        self.head = self._unread = self._read(HEAD_BYTES)

    @contextlib.contextmanager
    def again(self) -> Iterator["Unpacker"]:
        """Open the file a second time, for a look that neither stops at a fault nor counts it."""
        with self.source.open() as file:
            yield Unpacker(file, self.source, Faults(skip=True))

    def pass_over(self, count: int) -> None:
        """Leave out the first few bytes."""
        self._unread = self._unread[count:]

    def restrict(self, start: int, end: int) -> None:
        """Read only this range of bytes from here on. The file must not be packed."""
        self._stream.seek(start)
        self.offset, self._end, self._unread = start, end, b""

    def restrict_packed(self, boundary: str, owned: range) -> int:
        """Read only the documents of this range of the unpacked bytes, and return where they start.

        All that comes before them is unpacked too, which is quicker than reading it.
        """
        parts = between_boundaries(Unpacker(self._file, self.source, self.faults).uncounted_blocks(), boundary, owned)
        start, self._unread = next(parts, (0, b""))
        self.offset, self._stream = (
            start + len(self._unread),
            io.BufferedReader(BlockStream(part for _, part in parts)),
        )
        return start

    def growth(self) -> float:
        """Return about how many bytes each byte of the file unpacks to. It uses up the first of them."""
        return len(self.head + self._read(_GROWTH_SAMPLE_BYTES)) / self._file.tell()

    def end_at(self, end: int) -> None:
        """Read no further than this offset."""
        self._unread, self._end = self._unread[: max(0, len(self._unread) + end - self.offset)], end

    def uncounted_blocks(self) -> Iterator[bytes]:
        return itertools.chain([self._unread], iter(lambda: self._read(BLOCK_BYTES), b""))

    def blocks(self) -> Iterator[bytes]:
        """Yield the bytes, and count them as seen."""
        for block in self.uncounted_blocks():
            self.faults.losses.seen["bytes"] += len(block)
            yield block

    def _read(self, size: int) -> bytes:
        """Read in small steps, as the step that meets the cut in a cut-off archive gives nothing."""
        parts, stop = [], min(self.offset + size, self._end)
        try:
            while self.offset < stop and (part := self._stream.read1(min(stop - self.offset, self._step))):
                parts.append(part)
                self.offset += len(part)
        except Exception as error:  # Each codec has its own kinds.
            if not is_damage(error):
                raise
            self._give_up(error)
        return b"".join(parts)

    def _give_up(self, error: Exception) -> None:
        """Stop at a codec's error. Text before a cut is sound, but other damage spoils the whole file.

        A codec may notice damage only at the end, by a checksum.
        """
        is_cut = self.offset > 0 and (isinstance(error, EOFError) or str(error).startswith("Not a gzipped"))
        if not self.faults.skip:
            effect = "use what comes before" if is_cut else "leave the file out"
            raise InputError(
                f"{self.source.name} is damaged or cut off after about {self.offset:,} unpacked bytes ({error}).",
                Phrase("Copy or download it again, or pass {on_error} to {}.", effect, on_error="skip"),
            ) from None
        if is_cut:
            self.faults.counts["cut_off_files"] += 1
        else:
            self.faults.lose_file(self.source.name, self._file.seek(0, 2), str(error))
        self._end, self.has_given_up = self.offset, True


class BlockStream(io.RawIOBase):
    """Blocks of bytes as a file, for a library that reads one."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest, self._position = blocks, memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._blocks), b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self._position += count
        return count
