"""Returning a job's output to the service, while the job runs and when it has ended."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from maskmill.data.manifest import INDEX_FOLDER, MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER
from maskmill.data.unfinished import PLAN, RECEIPTS
from maskmill.events import Progress
from maskmill.runs.checkpoint_store import CHECKPOINTS, STATE
from maskmill.runs.run_folder import METRICS, TENSORBOARD_FOLDER
from maskmill.specs.cleaning import RECORD
from maskmill.storage.listing import files_under
from maskmill_api.kinds import Delivery
from maskmill_api.worker.link import Link
from maskmill_api.worker.reporter import Reporter


class Outputs:
    """Returns all files once the job has ended. Subclasses return some of them earlier."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        self._link, self._folder, self._reporter = link, folder, reporter

    def restore(self) -> None:
        """Delete what earlier attempts left with the service, before the job starts."""
        for stale in {Path(name).parts[0] for name in self._link.get("files")}:
            self._link.delete(stale)

    def keep_up(self) -> None:
        """Return what is ready. This is called again and again while the job runs."""

    def return_the_rest(self) -> None:
        """Return the files that the service still lacks. The one that marks an output as whole goes last."""
        names = [name for name in files_under(self._folder) if self._is_left(Path(name))]
        done, total = 0, sum((self._folder / name).stat().st_size for name in names)
        for name in sorted(names, key=lambda name: name in (MANIFEST, RECORD)):
            self._upload([name])
            done += (self._folder / name).stat().st_size
            self._reporter(Progress("Returning outputs", done, total, "bytes"))

    def _is_left(self, path: Path) -> bool:
        """Return whether a file is still to be returned at the end."""
        return not path.name.startswith(".")

    def _names(self, pattern: str) -> list[str]:
        return sorted(str(path.relative_to(self._folder)) for path in self._folder.glob(pattern))

    def _upload(self, names: Iterable[str]) -> None:
        for name in names:
            with (self._folder / name).open("rb") as file:
                self._link.upload(name, file)


class DatasetOutputs(Outputs):
    """Returns each shard once it is built, with its receipt, so that a trainer can follow."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        super().__init__(link, folder, reporter)
        self._sent: set[str] = set()
        self._is_offered = False

    def restore(self) -> None:
        """Delete only the manifest.

        An earlier attempt's shards stay until the end, as a trainer may be reading them.
        """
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
        """Upload the files that a trainer needs besides shards, and tell the service that one may start.

        Do so once.
        """
        if not self._is_offered:
            self._upload(names)
            self._link.post("shards")
            self._is_offered = True

    def _is_left(self, path: Path) -> bool:
        return super()._is_left(path) and str(path) not in self._sent

    def return_the_rest(self) -> None:
        super().return_the_rest()
        self._link.delete(WORK_FOLDER)
        for stale in set(self._link.get("files")) - set(files_under(self._folder)):
            self._link.delete(stale)


class RunOutputs(Outputs):
    """Returns each checkpoint once it is whole, so that any worker can go on from it."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        super().__init__(link, folder, reporter)
        self._stored: dict[str, bytes] = {}  # The checkpoints that the service has, and the state.json of each.

    def restore(self) -> None:
        """Fetch earlier attempts' whole checkpoints, and drop all else that they left, but for their curves."""
        names = self._link.get("files")
        whole = {str(Path(name).parent) for name in names if Path(name).match(f"{CHECKPOINTS}/*/{STATE}")}
        wanted = [name for name in names if "/".join(Path(name).parts[:2]) in whole]
        for done, name in enumerate(wanted):
            self._reporter(Progress("Fetching checkpoints", done, len(wanted), "files"))
            self._link.download(f"files/{name}", self._folder / name)
        self._stored = {name: (self._folder / name / STATE).read_bytes() for name in whole}
        paths = [Path(name).parts for name in names]
        groups = {"/".join(parts[:2]) if parts[0] == CHECKPOINTS else parts[0] for parts in paths}
        for stale in groups - whole - ({TENSORBOARD_FOLDER} if whole else set()):
            self._link.delete(stale)

    def keep_up(self) -> None:
        """Return new checkpoints, newest first, and delete pruned ones once the service has the newest.

        Over a slow link, some are pruned before their turn comes, and are skipped.
        """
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
            folder = self._folder / name
            paths = sorted(filter(Path.is_file, folder.rglob("[!.]*")), key=lambda path: path.name == STATE)
            files = {str(path.relative_to(folder)): stack.enter_context(path.open("rb")) for path in paths}
            if STATE not in files:
                return
            self._reporter.flush()  # Metrics go first: the next attempt will not take those steps again.
            for file_name, file in files.items():
                self._link.upload(f"{name}/{file_name}", file)
            files[STATE].seek(0)
            self._stored[name] = files[STATE].read()
        self._upload(self._names(f"{TENSORBOARD_FOLDER}/[!.]*"))

    def _is_left(self, path: Path) -> bool:
        return super()._is_left(path) and path.name != METRICS and path.parts[0] != CHECKPOINTS


DELIVERIES: dict[Delivery, type[Outputs]] = {"files": Outputs, "shards": DatasetOutputs, "checkpoints": RunOutputs}
