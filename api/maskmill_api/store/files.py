"""The data folder. What the service keeps is in a hidden folder of it, which no path in a spec may reach."""

import contextlib
import fcntl
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from maskmill.runs.checkpoint_store import CheckpointStore
from maskmill.storage.folder import local_path
from maskmill.storage.listing import files_under
from maskmill.storage.local_folder import LocalFolder, sync_folder
from maskmill.system.locks import Lock, locking
from maskmill_api.errors import RefusalError
from maskmill_api.schemas import is_file_name

_ABANDONED_SECONDS = 86_400


def require_file_name(name: str, field: str) -> str:
    if not is_file_name(name):
        fix = "Use a plain name of up to 200 bytes, such as corpus.txt."
        raise RefusalError(422, f"{name[:100]!r} cannot name a file.", fix, field=field)
    return name


def remove(path: Path) -> None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def size_of(path: Path) -> int:
    """Return the bytes of a file or of a folder's files, or 0 if there is neither."""
    return path.stat().st_size if path.is_file() else sum((path / name).stat().st_size for name in files_under(path))


class DataFolder:
    """The service's files. `path` is the folder that jobs may read from, and `own` the hidden one inside it."""

    def __init__(self, location: str) -> None:
        self.path = local_path(location).resolve()
        self.own = self.path / ".maskmill"
        self.path.mkdir(parents=True, exist_ok=True)
        self.own.mkdir(mode=0o700, exist_ok=True)
        for name in ("uploads", "jobs", "incoming", "receivers"):
            (self.own / name).mkdir(exist_ok=True)
        self._receiver = uuid.uuid4().hex  # It starts the names of what this process receives.

    def of_job(self, job_id: str) -> Path:
        return self.own / "jobs" / job_id

    def of_upload(self, upload_id: str) -> Path:
        return self.own / "uploads" / upload_id

    def checkpoints_of(self, job_id: str) -> list[str]:
        """Return how a spec names each of a job's whole checkpoints, oldest first."""
        store = CheckpointStore(LocalFolder(folder := self.of_job(job_id)))
        return [f"job:{job_id}/{Path(str(store.at(step))).relative_to(folder)}" for step in store.steps()]

    @contextlib.contextmanager
    def receiving(self) -> Iterator[None]:
        """Hold a lock for as long as this process may receive files, by which other replicas know that it lives."""
        path = self.own / "receivers" / self._receiver
        with locking(path, fcntl.LOCK_EX, create=True):
            try:
                yield
            finally:
                path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def incoming(self) -> Iterator[Path]:
        """Yield a new path for bytes that do not count until `place` moves them. What is left there is removed."""
        path = self.own / "incoming" / f"{self._receiver}-{uuid.uuid4().hex}"
        try:
            yield path
        finally:
            remove(path)

    def place(self, incoming: Path, target: Path) -> None:
        """Move a received file or folder to where it counts, so that it survives a crash."""
        target.parent.mkdir(parents=True, exist_ok=True)
        incoming.replace(target)
        for parent in target.relative_to(self.own).parents:
            sync_folder(self.own / parent)

    def sweep(self) -> None:
        """Remove what a killed service was receiving: at once, or after a day on a file system without locks."""
        for path in (self.own / "incoming").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if self._is_abandoned(path):
                    remove(path)

    def _is_abandoned(self, path: Path) -> bool:
        if path.name.startswith(self._receiver):
            return False
        if not (receiver := self.own / "receivers" / path.name.partition("-")[0]).exists():
            return True
        with locking(receiver, create=True) as lock:
            if lock is Lock.HELD:
                receiver.unlink()
            if lock is not Lock.UNSUPPORTED:
                return lock is Lock.HELD
        return time.time() - max(entry.stat().st_mtime for entry in (path, *path.rglob("*"))) > _ABANDONED_SECONDS
