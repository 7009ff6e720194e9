"""The files to read in one stored file: itself, or the members of an archive that are corpus."""

import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from maskmill.corpus.archives import DEEPEST, HELD_BYTES, Allowance, Archive, Member, archive_of
from maskmill.corpus.faults import RECORD_LIMIT, Faults
from maskmill.corpus.formats import format_of, format_of_name
from maskmill.corpus.formats.base import CorpusFile, Format
from maskmill.corpus.unpacking import Unpacker, is_damage
from maskmill.errors import InputError
from maskmill.storage.listing import is_stray_path
from maskmill_pipeline.corpus.sidecars import is_sidecar
from maskmill_pipeline.corpus.sifting import is_accessory, is_binary, is_excluded

EXCLUDED, NOT_CORPUS = "excluded_members", "members_that_are_not_corpus"


@dataclass(frozen=True)
class Part:
    file: CorpusFile
    owned: range  # Of its own bytes.
    reach: Callable[[int], None]  # Is told where in those the reading is.

    def format(self) -> Format:
        kind = format_of(self.file)
        if kind.jumps:
            _require_jumps(self.file, kind.title)
        return kind


@dataclass(frozen=True)
class Walk:
    """Goes through archives. `note` is told the path of each member, and why it is left out, if it is."""

    company: Collection[str]
    note: Callable[[Member, str | None], None]
    checks_ahead: bool = False  # A damaged member is to be left out whole, so it is checked before it is read.

    def parts(self, whole: Part, allowance: Allowance | None = None, depth: int = 0) -> Iterator[Part]:
        """Yield each file to read. It is open until the next is asked for."""
        file = whole.file
        if not (archive := archive_of(file)):
            yield whole
            return
        if depth == DEEPEST:
            raise InputError(
                f"{file.name} lies in {depth} archives and is one itself, which is past the limit.",
                "Unpack the outermost one, and give its folder.",
            )
        if archive.jumps:
            _require_jumps(file, archive.title)
        allowance = allowance or Allowance(file.name, _size_of(file.raw))
        for member in archive.members(whole.owned, allowance):
            if reason := self._reason_by_name(file, member):
                self.note(member, reason)
            elif raw := self._opened(file, archive, member):
                with raw:
                    inner = CorpusFile(raw, file.settings, file.faults, member.source)
                    is_named = format_of_name(inner.name)
                    self.note(member, NOT_CORPUS if (is_junk := not is_named and is_binary(inner)) else None)
                    if not is_junk:
                        reach = functools.partial(_reach_inside, whole, member)
                        yield from self.parts(Part(inner, range(member.size), reach), allowance, depth + 1)
            whole.reach(member.place_of(member.size))

    def _reason_by_name(self, archive: CorpusFile, member: Member) -> str | None:
        path = member.source.name.removeprefix(f"{archive.name}/")
        if is_excluded(archive.name, path, archive.settings.exclude):
            return EXCLUDED
        if is_stray_path(path) or is_accessory(path, self.company) or is_sidecar(member.source, self.company):
            return NOT_CORPUS
        return None

    def _opened(self, file: CorpusFile, archive: Archive, member: Member) -> BinaryIO | None:
        """Return the open member, unless it is damaged and that is to be skipped."""
        try:
            (raw := member.source.open()).read(1)
            if self.checks_ahead:
                trial = Unpacker(raw, member.source, Faults(skip=True))
                if trial.is_packed or (archive.jumps and member.size > HELD_BYTES):  # It has a checksum at its end.
                    sum(map(len, trial.blocks()))
                if trial.faults.damaged:
                    raise OSError(trial.faults.damaged[member.source.name])
            raw.seek(0)
        except (OSError, EOFError) as error:
            if not is_damage(error):
                raise
            file.faults.cut_off(member.source.name, error, counts=False)
            file.faults.counts["damaged_members"] += 1
            file.faults.losses.seen["bytes"] += member.size
            file.faults.lose("bytes", member.size, "it is damaged or cut off")
            return None
        return raw


def _size_of(raw: BinaryIO) -> int:
    position, size = raw.tell(), raw.seek(0, 2)
    raw.seek(position)
    return size


def _reach_inside(archive: Part, member: Member, offset: int) -> None:
    archive.reach(member.place_of(offset))


def _require_jumps(file: CorpusFile, title: str) -> None:
    if not file.source.can_jump:
        raise InputError(
            f"{file.name} is {title}, which cannot be streamed, and for that the limit inside a compressed tar is "
            f"{RECORD_LIMIT >> 20} MiB.",
            "Unpack the archive and give its folder.",
        )
