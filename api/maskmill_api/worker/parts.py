"""A folder that the pipeline writes: a dataset, or clean text. Each of its parts is followed by a receipt."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from maskmill.data.manifest import INDEX_FOLDER, MANIFEST, TOKENIZER_FOLDER, WORK_FOLDER
from maskmill.data.unfinished import PLAN, RECEIPTS
from maskmill.specs.cleaning import DROPPED_FOLDER, RECORD
from maskmill.storage.listing import files_under
from maskmill_api.worker.mirror import Mirror

_MARKS = (MANIFEST, RECORD)  # A folder that has one of these is whole.


class Parts:
    """Returns each part with its receipt, so that a trainer can follow, and another worker need not make it again."""

    def __init__(self, mirror: Mirror, folder: str = "") -> None:
        self._mirror, self._prefix = mirror, f"{folder}/" if folder else ""
        self._work = f"{self._prefix}{WORK_FOLDER}"
        self._receipts = f"{self._work}/{RECEIPTS}/"
        self.has_sent_training_shard = self._has_sent_all = False

    def to_restore(self, stored: Iterable[str], is_settled: bool) -> list[str]:
        """Return the service's files that the job is to start with.

        A folder that `is_settled` has been trained on, and stays as it is. Of any other we give only the parts. The
        job keeps those whose receipts fit its text and settings, which may have changed since.
        """
        own = [name for name in stored if name.startswith(self._prefix)]
        marks = [name for name in own if name.removeprefix(self._prefix) in _MARKS]
        if not is_settled:
            self._mirror.delete(marks)
            made_anew = (f"{self._prefix}{TOKENIZER_FOLDER}/", f"{self._work}/{PLAN}", *marks)
            own = [name for name in own if not name.startswith(made_anew)]
        if own:  # It tells the job that the files beside it are its own.
            (self._mirror.folder / self._work).mkdir(parents=True, exist_ok=True)
        self.has_sent_training_shard = any(name.startswith(f"{self._receipts}train/") for name in own)
        return own

    def send_finished(self) -> None:
        """Return the parts that have new receipts, and what a reader needs besides."""
        mirror, prefix = self._mirror, self._prefix
        with contextlib.suppress(FileNotFoundError):  # The folder is whole, and its receipts have been cleared.
            if plan := mirror.matching(f"{self._work}/{PLAN}"):
                mirror.send([*mirror.matching(f"{prefix}{TOKENIZER_FOLDER}/[!.]*"), *plan])
            for receipt in mirror.unsent(mirror.matching(f"{self._receipts}**/[!.]*.json")):
                part = receipt.removeprefix(self._receipts).removesuffix(".json")
                patterns = (part, f"{INDEX_FOLDER}/{part}.*", f"{DROPPED_FOLDER}/{part}")
                mirror.send([*(name for each in patterns for name in mirror.matching(prefix + each)), receipt])
                self.has_sent_training_shard |= part.startswith("train/")

    def send_all_if_whole(self) -> None:
        """Return all that the service still lacks of a whole folder. The file that marks it as whole goes last."""
        folder = self._mirror.folder / self._prefix
        if not self._has_sent_all and any((folder / mark).exists() for mark in _MARKS):
            names = [name for name in files_under(folder) if not any(part[0] == "." for part in Path(name).parts)]
            names.sort(key=lambda name: name in _MARKS)
            self._mirror.send_with_progress(self._prefix + name for name in names)
            self._has_sent_all = True

    def finish(self) -> None:
        """Leave the service with just the files of the whole folder."""
        self._has_sent_all = False
        self.send_all_if_whole()
        self._mirror.delete([self._work])
        stored = (name for name in self._mirror.stored() if name.startswith(self._prefix))
        self._mirror.delete([name for name in stored if not (self._mirror.folder / name).exists()])
