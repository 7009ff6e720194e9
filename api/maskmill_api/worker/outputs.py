"""Keeping the service's copy of a job's output up with the worker's own."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from maskmill.data.manifest import INDEX_FOLDER, MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER
from maskmill.data.unfinished import PLAN, RECEIPTS
from maskmill.events import Progress
from maskmill.runs.checkpoint_store import CHECKPOINTS, STATE
from maskmill.runs.run_folder import METRICS, TENSORBOARD_FOLDER
from maskmill.storage.listing import files_under
from maskmill_api.worker.link import Link
from maskmill_api.worker.reporter import Reporter


class Outputs:
    """All goes back at the end."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        self._link, self._folder, self._reporter = link, folder, reporter

    def restore(self) -> None:
        """Before the job starts, deal with what earlier attempts left."""
        for stale in {Path(name).parts[0] for name in self._link.stored_files()}:
            self._link.delete(stale)

    def keep_up(self) -> None:
        """Again and again while it runs."""

    def return_the_rest(self) -> None:
        names = [name for name in files_under(self._folder) if self._is_left(Path(name))]
        done, total = 0, sum((self._folder / name).stat().st_size for name in names)
        for name in sorted(names, key=lambda name: name == MANIFEST):
            self._upload([name])
            done += (self._folder / name).stat().st_size
            self._reporter(Progress("Returning outputs", done, total, "bytes"))

    def _is_left(self, path: Path) -> bool:
        return not path.name.startswith(".")

    def _names(self, pattern: str) -> list[str]:
        return sorted(str(path.relative_to(self._folder)) for path in self._folder.glob(pattern))

    def _upload(self, names: Iterable[str]) -> None:
        for name in names:
            with (self._folder / name).open("rb") as file:
                self._link.upload(name, file)


class DatasetOutputs(Outputs):
    """Each shard goes back once it is built, with its receipt, so that a trainer can follow."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        super().__init__(link, folder, reporter)
        self._sent: set[str] = set()
        self._is_offered = False

    def restore(self) -> None:
        """An earlier attempt's shards stay until the end, as a trainer may still be reading them."""
        self._link.delete(MANIFEST)

    def keep_up(self) -> None:
        if not self._reporter.has_built:
            return
        with contextlib.suppress(FileNotFoundError):  # The job has finished, and cleared its work folder.
            receipts = [name for name in self._names(f"{WORK_FOLDER}/{RECEIPTS}/*/[!.]*") if name not in self._sent]
            for receipt in receipts:
                shard = receipt.removeprefix(f"{WORK_FOLDER}/{RECEIPTS}/").removesuffix(".json")
                self._upload(names := [shard, *self._names(f"{INDEX_FOLDER}/{shard}.*"), receipt])
                self._sent.update(names)
                if shard.startswith("train/"):
                    self._offer([*self._names(f"{TOKENIZER_FOLDER}/[!.]*"), f"{WORK_FOLDER}/{PLAN}"])
        if not self._folder.exists():  # A remote runner writes to a bucket.
            self._offer([])

    def _offer(self, names: list[str]) -> None:
        if not self._is_offered:
            self._upload(names)
            self._link.post("shards")
            self._is_offered = True

    def _is_left(self, path: Path) -> bool:
        return super()._is_left(path) and str(path) not in self._sent

    def return_the_rest(self) -> None:
        super().return_the_rest()
        self._link.delete(WORK_FOLDER)
        for stale in set(self._link.stored_files()) - set(files_under(self._folder)):
            self._link.delete(stale)


class RunOutputs(Outputs):
    """Each checkpoint goes back once it is whole, so that any worker can go on from it."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        super().__init__(link, folder, reporter)
        self._stored: dict[str, bytes] = {}  # The checkpoints that the service has, and the state.json of each.

    def restore(self) -> None:
        """Fetch earlier attempts' whole checkpoints, and drop all else that they left, but for their curves."""
        names = list(self._link.stored_files())
        whole = {str(Path(name).parent) for name in names if Path(name).match(f"{CHECKPOINTS}/*/{STATE}")}
        wanted = [name for name in names if str(Path(name).parent) in whole]
        for done, name in enumerate(wanted):
            self._reporter(Progress("Fetching checkpoints", done, len(wanted), "files"))
            self._link.download(f"files/{name}", self._folder / name)
        self._stored = {name: (self._folder / name / STATE).read_bytes() for name in whole}
        parts = (Path(name).parts for name in names)
        groups = {"/".join(path[: 1 + (path[0] == CHECKPOINTS)]) for path in parts}
        for stale in groups - whole - ({TENSORBOARD_FOLDER} if whole else set()):
            self._link.delete(stale)

    def keep_up(self) -> None:
        """The service drops an old checkpoint only once it has the newest. A slow link skips some."""
        present = sorted(
            str(path.parent.relative_to(self._folder)) for path in self._folder.glob(f"{CHECKPOINTS}/*/{STATE}")
        )
        for name in reversed(present):
            with contextlib.suppress(FileNotFoundError):  # The trainer has pruned it since.
                if (self._folder / name / STATE).read_bytes() != self._stored.get(name):
                    self._return_checkpoint(name)
        if present and present[-1] in self._stored:
            for name in self._stored.keys() - present:
                self._link.delete(name)
                del self._stored[name]

    def _return_checkpoint(self, name: str) -> None:
        with contextlib.ExitStack() as stack:
            # All are opened first, so that pruning cannot take one away. It removes state.json before the others.
            paths = sorted((self._folder / name).glob("[!.]*"), key=lambda path: path.name == STATE)
            files = {path.name: stack.enter_context(path.open("rb")) for path in paths}
            if STATE not in files:
                return
            self._reporter.flush()  # Metrics go first: the next attempt will not take those steps again.
            for file_name, file in files.items():
                self._link.upload(f"{name}/{file_name}", file)
            files[STATE].seek(0)
            self._stored[name] = files[STATE].read()
        self._upload(self._names(f"{TENSORBOARD_FOLDER}/[!.]*"))

    def _is_left(self, path: Path) -> bool:
        return super()._is_left(path) and path.name != METRICS and path.parent.parent != Path(CHECKPOINTS)
