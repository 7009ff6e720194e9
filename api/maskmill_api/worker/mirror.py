"""A job's output folder on the worker, and the service's copy of it."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from maskmill.events import Listener, Progress
from maskmill_api.worker.link import Link


def _stamp(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_mtime_ns, status.st_size


class Mirror:
    """Copies files either way by their relative paths, and never sends one that the service has as it is."""

    def __init__(self, link: Link, folder: Path, listener: Listener) -> None:
        self._link, self.folder, self._listener = link, folder, listener
        self._stamps: dict[str, tuple[int, int, int]] = {}

    def stored(self) -> list[str]:
        """Return the names of the files that the service has."""
        names: list[str] = self._link.get("files")
        return names

    def matching(self, pattern: str) -> list[str]:
        """Return the names of the files here that match a pattern."""
        return sorted(str(path.relative_to(self.folder)) for path in self.folder.glob(pattern))

    def unsent(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if _stamp((self.folder / name).stat()) != self._stamps.get(name)]

    def fetch(self, names: Sequence[str]) -> None:
        for done, name in enumerate(names, 1):
            self._link.download(f"files/{name}", self.folder / name)
            self._stamps[name] = _stamp((self.folder / name).stat())
            self._listener(Progress("Fetching earlier work", done, len(names), "files"))

    def send(self, names: Iterable[str]) -> None:
        for name in self.unsent(names):
            with (self.folder / name).open("rb") as file:
                stamp = _stamp(os.fstat(file.fileno()))
                self._link.upload(name, file)
                self._stamps[name] = stamp

    def send_with_progress(self, names: Iterable[str]) -> None:
        sizes = {name: (self.folder / name).stat().st_size for name in self.unsent(names)}
        done, total = 0, sum(sizes.values())
        for name, size in sizes.items():
            self.send([name])
            done += size
            self._listener(Progress("Returning outputs", done, total, "bytes"))

    def delete(self, names: Iterable[str]) -> None:
        """Delete files or folders of the service's copy."""
        for name in names:
            self._link.delete(name)
