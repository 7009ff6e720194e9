"""Uploading the files that a spec names on this machine."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, Progress
from maskmill.model_files.checkpoint import FINDERS
from maskmill.storage.folder import is_url, local_path
from maskmill_api import Client
from maskmill_api.schemas import ROLES, Upload
from maskmill_api.sending import files_to_upload


def upload_files(client: Client, paths: Sequence[Path], listener: Listener) -> Upload:
    done, total = 0, sum(path.stat().st_size for path in files_to_upload(paths).values())

    def advance(count: int) -> None:
        nonlocal done
        done = min(total, done + count)
        listener(Progress("Uploading", done, total, "bytes"))

    return client.upload(*paths, on_bytes=advance)


def _files_named(text: str, role: str) -> list[Path]:
    if is_url(text):
        return []
    path = local_path(text)
    if (finder := FINDERS.get(role)) and not text.startswith(("upload:", "job:")):
        found = [file for file in dict.fromkeys(finder(path)) if file.is_file()]
        return [file for file in found if file.parent == found[0].parent]
    paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    return list(files_to_upload(paths).values()) if paths else []


def upload_inputs(client: Client, spec: Mapping[str, Any], listener: Listener) -> dict[str, Any]:
    """The fields that name files, with uploads in their place. What is no path here is left for the service."""
    changed: dict[str, Any] = {}
    sent: set[Path] = set()  # Of the corpus. As in `prepare`, a file is read once, and held-out ones come first.
    for field in sorted(filter(spec.get, ROLES), key=lambda name: name != "eval_input"):
        refs = []
        for text in spec[field] if isinstance(spec[field], list) else [spec[field]]:
            named = _files_named(text, ROLES[field])
            if fresh := [file for file in named if ROLES[field] != "corpus" or file not in sent]:
                sent.update(fresh)
                upload, path = upload_files(client, fresh, listener), local_path(text)
                refs.append(f"{upload.ref}/{path.name}" if upload.files > 1 and path.is_file() else upload.ref)
                listener(Notice(f"{text} is {refs[-1]}."))
            elif not named:
                refs.append(text)
        if not refs:
            raise InputError("Every file is also an --eval-input. Leave some for training.")
        changed[field] = refs if isinstance(spec[field], list) else refs[0]
    return changed
