"""The data folder. What the service keeps is in a hidden folder of it, which no path in a spec may reach."""

import contextlib
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from maskmill.storage.folder import local_path
from maskmill.storage.local_folder import sync_folder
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


class DataFolder:
    """The service's files. `path` is the folder that jobs may read from, and `own` the hidden one inside it."""

    def __init__(self, location: str) -> None:
        self.path = local_path(location).resolve()
        self.own = self.path / ".maskmill"
        self.path.mkdir(parents=True, exist_ok=True)
        self.own.mkdir(mode=0o700, exist_ok=True)
        for name in ("uploads", "jobs", "incoming"):
            (self.own / name).mkdir(exist_ok=True)

    def of_job(self, job_id: str) -> Path:
        return self.own / "jobs" / job_id

    def of_upload(self, upload_id: str) -> Path:
        return self.own / "uploads" / upload_id

    @contextlib.contextmanager
    def incoming(self) -> Iterator[Path]:
        """Yield a new path for bytes that do not count until `place` moves them. What is left there is removed."""
        path = self.own / "incoming" / uuid.uuid4().hex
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
        """Remove what a killed service was receiving."""
        for path in (self.own / "incoming").iterdir():
            with contextlib.suppress(FileNotFoundError):
                touched = max(entry.stat().st_mtime for entry in (path, *path.rglob("*")))
                if time.time() - touched > _ABANDONED_SECONDS:
                    remove(path)
