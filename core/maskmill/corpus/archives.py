"""The members of tar and zip archives. They are streamed, and nothing is ever written to a disk."""

import collections
import functools
import io
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

from maskmill.corpus.faults import RECORD_LIMIT, LimitedReads
from maskmill.corpus.formats.base import CorpusFile
from maskmill.corpus.unpacking import BLOCK_BYTES, Source, Unpacker, is_damage
from maskmill.errors import InputError

MOST_GROWTH, ALWAYS_ALLOWED_BYTES = 200, 256 << 20  # Text packs to a third or a tenth, and a bomb to a thousandth.
DEEPEST = 2  # An archive may hold archives, as OpenWebText's does, but those may not.
HELD_BYTES = 4 << 20  # A member up to this size is read at once, and so checked before any of it is used.
_ZIP_MAGIC, _TAR_MAGIC = (b"PK\x03\x04", b"PK\x05\x06"), re.compile(rb".{257}ustar[ \0]", re.DOTALL)
# Office documents, EPUB and the like, by their first member or by their name.
_OF_OTHER_ZIPS = (b"[Content_Types].xml", b"_rels/", b"docProps/", b"mimetype", b"META-INF/")
_DOCUMENT = re.compile(r"(?i)\.(docx|xlsx|pptx|od[tsp]|epub|jar|whl|npz|pth?|bin|ckpt|keras|pages)$")
_UNPACK = "If it is sound, unpack it and give its folder."


@dataclass(frozen=True)
class Member:
    source: Source
    size: int
    place_of: Callable[[int], int]  # Roughly where in the archive the reading is, at an offset in the member.


class Allowance:
    """What an archive may still unpack to, together with the archives in it."""

    def __init__(self, name: str, size: int) -> None:
        self._name, self.limit, self._spent = name, max(ALWAYS_ALLOWED_BYTES, MOST_GROWTH * size), 0

    def spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self.limit:
            raise self.refusal()

    def refusal(self) -> InputError:
        limit = f"{MOST_GROWTH} times its size and {ALWAYS_ALLOWED_BYTES >> 20} MiB"
        return InputError(f"{self._name} unpacks to more than the limit for an archive, which is {limit}.", _UNPACK)


def archive_of(file: CorpusFile) -> "Archive | None":
    """Return the file as an archive, if it is one. A document that only comes in a zip is none."""
    if file.magic.startswith(_ZIP_MAGIC):
        return None if file.magic[30:].startswith(_OF_OTHER_ZIPS) or _DOCUMENT.search(file.name) else Zip(file)
    return Tar(file) if _TAR_MAGIC.match(file.unpacked.head) else None


class Archive:
    title: str
    jumps: bool  # It has a list of members, so workers can share it. It cannot be streamed.

    def __init__(self, file: CorpusFile) -> None:
        self._file = file

    def members(self, owned: range, allowance: Allowance) -> Iterator[Member]:
        """Yield the files in it, or those that belong to a range of its bytes. Each can be opened until the next."""
        reached = owned.start
        try:
            for member in self._members(owned, allowance):
                yield member
                reached = member.place_of(member.size)
        except Exception as error:  # The libraries have many kinds.
            if not is_damage(error):
                raise
            if not self._file.unpacked.has_given_up:
                self._file.faults.cut_off(self._file.name, error, max(0, owned.stop - reached), owned.start == 0)

    def _members(self, owned: range, allowance: Allowance) -> Iterator[Member]:
        raise NotImplementedError

    def _source(self, path: str, size: int, open_stream: Callable[[], Any], can_jump: bool) -> Source:
        path = path.encode(errors="replace").decode().replace("\\", "/").removeprefix("./").lstrip("/")
        inside = f"{self._file.source.member}/{path}".removeprefix("/")

        @functools.cache
        def content() -> bytes:
            with _MemberStream(open_stream) as stream:
                return bytes(stream.readall())

        def open_member() -> BinaryIO:
            return io.BytesIO(content()) if size <= HELD_BYTES else io.BufferedReader(_MemberStream(open_stream))

        return Source(f"{self._file.name}/{path}", open_member, inside, can_jump)


class Zip(Archive):
    title, jumps = "a zip archive", True

    def _members(self, owned: range, allowance: Allowance) -> Iterator[Member]:
        """Go by name, so that the archive gives the same examples as its folder."""
        limit = f"its list of members is over the limit of {RECORD_LIMIT >> 20} MiB"
        raw: Any = LimitedReads(self._file.raw, RECORD_LIMIT, InputError(f"{self._file.name}: {limit}.", _UNPACK))
        size, archive = raw.seek(0, 2), zipfile.ZipFile(raw)
        entries = [entry for entry in archive.infolist() if _is_regular(entry)]
        if not all(0 <= entry.header_offset < size for entry in entries):
            raise zipfile.BadZipFile("a member lies outside it")
        allowance.spend(sum(entry.file_size for entry in entries))
        total, end = sum(entry.compress_size + 1 for entry in entries), 0
        for entry in sorted(entries, key=lambda entry: entry.filename.split("/")):
            start, end = end, end + entry.compress_size + 1
            if start * size // total in owned:
                opener = functools.partial(self._open, archive, entry)
                source = self._source(entry.filename, entry.file_size, opener, self._file.source.can_jump)
                place_of = functools.partial(_between, start * size // total, end * size // total, entry.file_size)
                yield Member(source, entry.file_size, place_of)

    def _open(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
        # With any other method, zipfile would unpack more at once than it is asked for, and without a bound.
        is_usual = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if (is_locked := entry.flag_bits & 1) or not is_usual:
            fault = "needs a password" if is_locked else "is packed by another method than Deflate"
            raise InputError(f"{self._file.name}/{entry.filename} {fault}.", "Unpack the archive and give its folder.")
        return archive.open(entry)


def _between(start: int, end: int, size: int, offset: int) -> int:
    return start + (end - start) * offset // max(1, size)


def _is_regular(entry: zipfile.ZipInfo) -> bool:
    return not (entry.filename.endswith(("/", "\\")) or stat.S_ISLNK(entry.external_attr >> 16))


class Tar(Archive):
    title, jumps = "a tar archive", False

    def _members(self, owned: range, allowance: Allowance) -> Iterator[Member]:
        """Go in the stored order, and on past an end mark, as archives that were joined with `cat` have."""
        file, is_packed = self._file, self._file.unpacked.is_packed
        stream: Any = _Rewindable(file, allowance) if is_packed else file.raw
        stream.seek(0)
        limit = f"a member's header is over the limit of {RECORD_LIMIT >> 20} MiB"
        limited: Any = LimitedReads(stream, RECORD_LIMIT, InputError(f"{file.name}: {limit}.", _UNPACK))
        archive, end = tarfile.TarFile(fileobj=limited, tarinfo=_Header, ignore_zeros=True), 0
        for entry in iter(archive.next, None):
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep every header.
            if archive.offset <= end or entry.size < 0:
                raise tarfile.ReadError("a member has a negative size")
            allowance.spend(entry.size)
            end = archive.offset
            if entry.isreg():
                can_jump = file.source.can_jump and (not is_packed or entry.size <= RECORD_LIMIT)
                source = self._source(entry.name, entry.size, functools.partial(archive.extractfile, entry), can_jump)
                yield Member(source, entry.size, lambda _: file.raw.tell())
        if archive.offset == end:
            raise EOFError("it has no end mark")


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """Stop at a damaged header, which tarfile would take for the archive's end, or pass over."""
        try:
            return super().fromtarfile(archive)
        except (tarfile.InvalidHeaderError, tarfile.TruncatedHeaderError) as error:  # type: ignore[attr-defined]
            raise tarfile.ReadError(str(error)) from None


class _MemberStream(io.RawIOBase):
    """A member's bytes, with the libraries' errors as those of a file: EOFError for a cut, and else OSError."""

    def __init__(self, open_stream: Callable[[], Any]) -> None:
        self._stream = self._call(open_stream)

    @staticmethod
    def _call(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            if not is_damage(error):
                raise
            raise (EOFError if isinstance(error, tarfile.ReadError) else OSError)(str(error)) from None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> Any:
        return self._call(self._stream.seek, offset, whence)

    def readall(self) -> Any:
        return self._call(self._stream.read, HELD_BYTES + 1)

    def readinto(self, buffer: Any) -> int:
        data = self._call(self._stream.read, min(len(buffer), BLOCK_BYTES))
        buffer[: len(data)] = data
        return len(data)


class _Rewindable(io.RawIOBase):
    """A compressed tar's bytes. The latest are held, so only a long jump back has to unpack it from its start."""

    def __init__(self, file: CorpusFile, allowance: Allowance) -> None:
        self._file, self._allowance, self._position = file, allowance, 0
        self._start_with(file.unpacked)

    def _start_with(self, unpacker: Unpacker) -> None:
        self._blocks = unpacker.uncounted_blocks()
        self._held: collections.deque[tuple[int, bytes]] = collections.deque(maxlen=RECORD_LIMIT // BLOCK_BYTES + 4)
        self._end = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (self._position if whence else 0)  # tarfile never seeks from the end.
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        parts, stop = [], self._position + (size or 0)
        while self._position < stop and (found := self._block_at(self._position)):
            start, block = found
            parts.append(block[self._position - start : stop - start])
            self._position += len(parts[-1])
        return b"".join(parts)

    def _block_at(self, position: int) -> tuple[int, bytes] | None:
        if position > 2 * self._allowance.limit:  # Headers and padding count too, but more loosely.
            raise self._allowance.refusal()
        if self._held and position < self._held[0][0]:
            self._start_with(Unpacker(self._file.raw, self._file.source, self._file.faults))
        while position >= self._end:
            if not (block := next(self._blocks, b"")):
                return None
            self._held.append((self._end, block))
            self._end += len(block)
        return next(held for held in reversed(self._held) if held[0] <= position)
