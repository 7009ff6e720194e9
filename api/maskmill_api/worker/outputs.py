"""Returning a job's output to the service, while the job runs and when it has ended."""

import contextlib
from pathlib import Path

from maskmill.runs.budget import DATA_PLAN
from maskmill.runs.checkpoint_store import CHECKPOINTS, STATE
from maskmill.runs.run_folder import (
    CLEAN_FOLDER,
    CLEAN_HELD_OUT_FOLDER,
    DATASET_FOLDER,
    METRICS,
    TENSORBOARD_FOLDER,
    VOCAB_SETTINGS,
)
from maskmill.storage.listing import files_under
from maskmill_api.kinds import Delivery
from maskmill_api.worker.link import Link
from maskmill_api.worker.mirror import Mirror
from maskmill_api.worker.parts import Parts
from maskmill_api.worker.reporter import Reporter

# What `run` makes before it trains: folders of parts, and its choices for them.
_DATA_FOLDERS, _DATA_CHOICES = (CLEAN_FOLDER, CLEAN_HELD_OUT_FOLDER, DATASET_FOLDER), (DATA_PLAN, VOCAB_SETTINGS)


class Outputs:
    """Returns all files once the job has ended. Subclasses return some of them earlier."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        self._link, self._folder, self._reporter = link, folder, reporter
        self._mirror = Mirror(link, folder, reporter)

    def restore(self) -> None:
        """Before the job starts, fetch what it can use of earlier attempts' files. Here that is none."""
        self._mirror.delete({Path(name).parts[0] for name in self._mirror.stored()})

    def keep_up(self) -> None:
        """Return what is ready. This is called again and again while the job runs."""

    def return_the_rest(self) -> None:
        """Return the files that the service still lacks."""
        self._mirror.send_with_progress(name for name in files_under(self._folder) if self._is_left(Path(name)))

    def _is_left(self, path: Path) -> bool:
        """Return whether a file is still to be returned at the end."""
        return not path.name.startswith(".")


class ShardOutputs(Outputs):
    """Returns each shard of a dataset, or each part of clean text, once it is written."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        super().__init__(link, folder, reporter)
        self._parts, self._is_offered = Parts(self._mirror), False

    def restore(self) -> None:
        self._mirror.fetch(self._parts.to_restore(self._mirror.stored(), is_settled=False))

    def keep_up(self) -> None:
        has_built = self._reporter.has_built  # It is read first, so that the plan that is sent is this attempt's.
        self._parts.send_finished()
        is_in_a_bucket = not self._folder.exists()
        if has_built and (self._parts.has_sent_training_shard or is_in_a_bucket) and not self._is_offered:
            self._link.post("shards")  # The runs that wait for them may start.
            self._is_offered = True

    def return_the_rest(self) -> None:
        self._parts.finish()


class RunOutputs(Outputs):
    """Returns each checkpoint once it is whole, so that any worker can go on from it. A run's own data goes first."""

    def __init__(self, link: Link, folder: Path, reporter: Reporter) -> None:
        super().__init__(link, folder, reporter)
        self._stored: dict[str, bytes] = {}  # The checkpoints that the service has, and the state.json of each.
        self._data = [Parts(self._mirror, name) for name in _DATA_FOLDERS]

    def restore(self) -> None:
        """Fetch earlier attempts' data and whole checkpoints, and drop all else of theirs, but for their curves."""
        names = self._mirror.stored()
        whole = {str(Path(name).parent) for name in names if Path(name).match(f"{CHECKPOINTS}/*/{STATE}")}
        groups = {name: "/".join(name.split("/")[: 2 if name.startswith(f"{CHECKPOINTS}/") else 1]) for name in names}
        wanted = {*whole, *_DATA_CHOICES} if whole else set()
        data = [name for parts in self._data for name in parts.to_restore(names, is_settled=bool(whole))]
        self._mirror.fetch([*data, *(name for name in names if groups[name] in wanted)])
        self._stored = {name: (self._folder / name / STATE).read_bytes() for name in whole}
        self._mirror.delete({*groups.values()} - {*wanted, *_DATA_FOLDERS, *([TENSORBOARD_FOLDER] if whole else [])})

    def keep_up(self) -> None:
        """Return new checkpoints, newest first, and delete pruned ones once the service has the newest.

        Over a slow link, some are pruned before their turn comes, and are skipped.
        """
        present = [str(Path(name).parent) for name in self._mirror.matching(f"{CHECKPOINTS}/*/{STATE}")]
        self._mirror.send(name for name in _DATA_CHOICES if (self._folder / name).exists())
        for parts in self._data:
            parts.send_finished()
            with contextlib.suppress(FileNotFoundError):  # The job has found it damaged, and makes it again.
                parts.send_all_if_whole()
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
        self._mirror.send(self._mirror.matching(f"{TENSORBOARD_FOLDER}/[!.]*"))

    def return_the_rest(self) -> None:
        for name, parts in zip(_DATA_FOLDERS, self._data, strict=True):
            if (self._folder / name).exists():
                parts.finish()
            else:
                self._link.delete(name)  # An attempt with other settings may have made it.
        super().return_the_rest()

    def _is_left(self, path: Path) -> bool:
        return super()._is_left(path) and path.name != METRICS and path.parts[0] != CHECKPOINTS


DELIVERIES: dict[Delivery, type[Outputs]] = {"files": Outputs, "shards": ShardOutputs, "checkpoints": RunOutputs}
