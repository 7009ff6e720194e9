"""A quick look at the start of a stored file, which may be a long archive that can only be read in order."""

from collections.abc import Collection, Iterator

from maskmill.corpus.archives import Member
from maskmill.corpus.faults import Faults
from maskmill.corpus.formats.base import CorpusFile
from maskmill.specs.data import CorpusSettings
from maskmill.storage import open_file
from maskmill.storage.listing import is_stray_path
from maskmill_pipeline.corpus.parts import EXCLUDED, Part, Walk
from maskmill_pipeline.corpus.sidecars import is_paperwork

_MOST_MEMBERS, _MOST_BYTES = 2000, 32 << 20
_OPENING_BYTES = 1 << 18  # What a member costs where the reading can jump over the rest of it.


class _SeenEnoughError(Exception):
    pass


class FirstParts:
    """The first files to read in one. Their faults are passed over, as Scan will meet and place each."""

    def __init__(self, path: str, size: int, settings: CorpusSettings, company: Collection[str]) -> None:
        self._path, self._size, self._settings, self._company = path, size, settings, company
        self._bytes, self._is_streamed, self._has_met_corpus = 0, False, False
        self.magic = b""  # The stored file's first bytes.
        self.members: list[str] = []  # The paths of those that were met, but for the excluded and the hidden.
        self.skipped: list[str] = []  # Those of them that are no corpus.

    def __iter__(self) -> Iterator[Part]:
        with open_file(self._path) as raw:
            file = CorpusFile(raw, self._settings, Faults(skip=True))
            self.magic, self._is_streamed = file.magic, file.unpacked.is_packed
            try:
                for part in Walk(self._company, self._note).parts(Part(file, range(self._size), lambda _: None)):
                    yield part
                    self._has_met_corpus |= not is_paperwork(part.file.name)
                    self._stop_if_far()
            except _SeenEnoughError:
                return

    def _note(self, member: Member, reason: str | None) -> None:
        path = member.source.member
        if reason != EXCLUDED and not is_stray_path(path) and len(self.members) < 10 * _MOST_MEMBERS:
            self.members.append(path)
            if reason:
                self.skipped.append(path)
        self._bytes += member.size if self._is_streamed else min(member.size, _OPENING_BYTES)
        if reason:
            self._stop_if_far()

    def _stop_if_far(self) -> None:
        if self._has_met_corpus and (len(self.members) > _MOST_MEMBERS or self._bytes > _MOST_BYTES):
            raise _SeenEnoughError
