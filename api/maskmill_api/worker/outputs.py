"""Keeping the service's copy of a job's output up with the worker's own."""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path

from maskmill.checkpoint_store import CHECKPOINTS, STATE
from maskmill.events import Listener, Progress
from maskmill.listing import files_under
from maskmill.manifest import MANIFEST
from maskmill.run_folder import METRICS, TENSORBOARD_FOLDER
from maskmill_api.worker.link import Link


class Outputs:
    def __init__(self, link: Link, folder: Path) -> None:
        self._link, self._folder = link, folder
        self._stored: dict[str, bytes] = {}  # The checkpoints that the service has, and the state.json of each.

    def restore(self, listener: Listener) -> None:
        """Fetch earlier attempts' whole checkpoints, and drop all else that they left, but for their curves."""
        names = list(self._link.stored_files())
        whole = {str(Path(name).parent) for name in names if Path(name).match(f"{CHECKPOINTS}/*/{STATE}")}
        wanted = [name for name in names if str(Path(name).parent) in whole]
        for done, name in enumerate(wanted):
            listener(Progress("Fetching checkpoints", done, len(wanted), "files"))
            self._link.download(f"files/{name}", self._folder / name)
        self._stored = {name: (self._folder / name / STATE).read_bytes() for name in whole}
        parts = (Path(name).parts for name in names)
        groups = {"/".join(path[: 1 + (path[0] == CHECKPOINTS)]) for path in parts}
        for stale in groups - whole - ({TENSORBOARD_FOLDER} if whole else set()):
            self._link.delete(stale)

    def return_checkpoints(self, before_each: Callable[[], None]) -> None:
        """The service drops an old checkpoint only once it has the newest. A slow link skips some."""
        present = sorted(
            str(path.parent.relative_to(self._folder)) for path in self._folder.glob(f"{CHECKPOINTS}/*/{STATE}")
        )
        for name in reversed(present):
            with contextlib.suppress(FileNotFoundError):  # The trainer has pruned it since.
                if (self._folder / name / STATE).read_bytes() != self._stored.get(name):
                    self._return_checkpoint(name, before_each)
        if present and present[-1] in self._stored:
            for name in self._stored.keys() - present:
                self._link.delete(name)
                del self._stored[name]

    def _return_checkpoint(self, name: str, before: Callable[[], None]) -> None:
        with contextlib.ExitStack() as stack:
            # All are opened first, so that pruning cannot take one away. It removes state.json before the others.
            paths = sorted((self._folder / name).glob("[!.]*"), key=lambda path: path.name == STATE)
            files = {path.name: stack.enter_context(path.open("rb")) for path in paths}
            if STATE not in files:
                return
            before()
            for file_name, file in files.items():
                self._link.upload(f"{name}/{file_name}", file)
            files[STATE].seek(0)
            self._stored[name] = files[STATE].read()
        self._upload(self._folder.glob(f"{TENSORBOARD_FOLDER}/[!.]*"))

    def return_the_rest(self, listener: Listener) -> None:
        paths = [
            self._folder / path
            for path in map(Path, files_under(self._folder))
            if not path.name.startswith(".") and path.name != METRICS and path.parent.parent != Path(CHECKPOINTS)
        ]
        done, total = 0, sum(path.stat().st_size for path in paths)
        for path in sorted(paths, key=lambda path: path.name == MANIFEST):
            self._upload([path])
            done += path.stat().st_size
            listener(Progress("Returning outputs", done, total, "bytes"))

    def _upload(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with path.open("rb") as file:
                self._link.upload(str(path.relative_to(self._folder)), file)
