"""The folders that a job may read, and finding files in them without ever following a link out."""

import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from maskmill.errors import InputError
from maskmill_api.store.files import DataFolder

_DEEPEST = 64


@dataclass(frozen=True)
class Place:
    """A path or a pattern inside a folder that has a name: `upload:ID`, `job:ID`, `data` or `root-1`.

    A worker lays its inputs out under these names, and so learns no path of the service's.
    """

    mount: str
    folder: Path
    relative: Path = Path()

    @property
    def path(self) -> Path:
        return self.folder / self.relative

    @property
    def name(self) -> str:
        return str(self.mount / self.relative)

    def at(self, path: Path) -> "Place":
        """Return the place of another path in the same folder."""
        return Place(self.mount, self.folder, path.relative_to(self.folder))


class Roots:
    """The data folder and the operator's further folders, by the names under which jobs see them."""

    def __init__(self, data: DataFolder, further: Sequence[Path]) -> None:
        self._data = data
        self.mounts = {"data": data.path, **{f"root-{number}": root for number, root in enumerate(further, 1)}}

    def place_of(self, text: str) -> Place:
        """Return the place that a path or a pattern names, or refuse it. A relative one starts in the data folder."""
        path = self._data.path / text
        fixed = next(part for part in (path, *path.parents) if not glob.has_magic(str(part)) or os.path.lexists(part))
        pattern = path.relative_to(fixed)
        # A link keeps its own name where it can, as that tells its format and which files go with it.
        candidates = [] if fixed.name == ".." else [Path(os.path.realpath(fixed.parent), fixed.name)]
        for candidate in [*candidates, Path(os.path.realpath(fixed))]:
            for mount, root in self.mounts.items():
                if candidate.is_relative_to(root) and self._allows(fixed) and ".." not in pattern.parts:
                    return Place(mount, root, candidate.relative_to(root) / pattern)
        raise _outside(text)

    def _allows(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return not real.is_relative_to(self._data.own) and any(map(real.is_relative_to, self.mounts.values()))

    def checked(self, place: Place) -> Place:
        """Return a place, or refuse it if it leads outside. Uploads and outputs cannot, as they hold no links."""
        if place.mount in self.mounts and not self._allows(place.path):
            raise _outside(place.name)
        return place

    def files(self, place: Place) -> Iterator[Place]:
        """Yield a place's files as the commands find them: a name before a pattern, whole folders, nothing hidden."""
        start = Place(place.mount, place.folder)
        for match in [self.checked(place)] if os.path.lexists(place.path) else self._matches(start, place.relative):
            if match.path.is_dir():
                for folder in self._folders(match):
                    yield from (entry for entry in self._entries(folder, "*") if entry.path.is_file())
            elif match.path.is_file():
                yield match

    def _entries(self, folder: Place, pattern: str) -> Iterator[Place]:
        for entry in sorted(folder.path.iterdir()):
            is_visible = pattern.startswith(".") or not entry.name.startswith(".")
            if is_visible and fnmatch.fnmatchcase(entry.name, pattern):
                yield self.checked(folder.at(entry))

    def _folders(self, folder: Place, ancestors: tuple[Path, ...] = ()) -> Iterator[Place]:
        """Yield a folder and all that are visible under it. A link back to one of `ancestors` is not followed."""
        if (real := folder.path.resolve()) not in ancestors and len(ancestors) < _DEEPEST:
            yield folder
            for entry in sorted(folder.path.iterdir()):
                if entry.is_dir() and not entry.name.startswith("."):
                    yield from self._folders(self.checked(folder.at(entry)), (*ancestors, real))

    def _matches(self, start: Place, pattern: Path) -> Iterator[Place]:
        if not pattern.parts:
            yield start
        elif start.path.is_dir():
            first, rest = pattern.parts[0], Path(*pattern.parts[1:])
            for entry in self._folders(start) if first == "**" else self._entries(start, first):
                yield from self._matches(entry, rest)


def _outside(name: str) -> InputError:
    fix = "Upload it, or put it in the service's data folder or in one that `maskmill serve` was given as --root."
    return InputError(f"{name} leads outside the folders that jobs may read.", fix)
