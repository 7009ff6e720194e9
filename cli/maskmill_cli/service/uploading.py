"""Uploading the files that a spec names on this machine."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from maskmill.errors import InputError
from maskmill.events import Listener, Notice, Progress
from maskmill.phrases import Phrase
from maskmill.storage.folder import is_url, local_path
from maskmill_api import Client
from maskmill_api.kinds import InputRole, JobKind, shaped_like
from maskmill_api.schemas import Upload
from maskmill_api.sending import files_to_upload


def upload_files(client: Client, paths: Sequence[Path], listener: Listener) -> Upload:
    done, total = 0, sum(path.stat().st_size for path in files_to_upload(paths).values())

    def advance(count: int) -> None:
        nonlocal done
        done = min(total, done + count)
        listener(Progress("Uploading", done, total, "bytes"))

    return client.upload(*paths, on_bytes=advance)


def _files_named(text: str, role: InputRole) -> list[Path]:
    """Return the files on this machine that one input stands for, which may be none."""
    from maskmill.model_files.checkpoint import FINDERS  # It loads NumPy, which no other `jobs` command needs.
    from maskmill.model_files.sentence_modules import sentence_files_of

    if is_url(text):
        return []
    path = local_path(text)
    if (finder := FINDERS.get(role)) and not text.startswith(("upload:", "job:")):
        found = [file for file in dict.fromkeys(finder(path)) if file.is_file()]
        modules = sentence_files_of(found[0].parent) if found and role != "tokenizer" else []
        return [file for file in found if file.parent == found[0].parent or file in modules]
    paths = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    return list(files_to_upload(paths).values()) if paths else []


def upload_inputs(client: Client, kind: JobKind, spec: Mapping[str, Any], listener: Listener) -> dict[str, Any]:
    """Upload the local files that a spec names, and return its input fields with the uploads in their place.

    A value that is no path on this machine is left for the service to resolve.
    """
    changed: dict[str, Any] = {}
    sent: set[Path] = set()
    # As in `prepare`, a file of the corpus is read once, and the held-out split has the first claim to it.
    for field, role, texts in sorted(kind.inputs_of(spec), key=lambda entry: entry[0] != "eval_input"):
        refs = []
        for text in texts:
            named = _files_named(text, role)
            if fresh := [file for file in named if role != "corpus" or file not in sent]:
                sent.update(fresh)
                upload, path = upload_files(client, fresh, listener), local_path(text)
                refs.append(f"{upload.ref}/{path.name}" if upload.files > 1 and path.is_file() else upload.ref)
                listener(Notice(f"{text} is {refs[-1]}."))
            elif not named:
                refs.append(text)
        if not refs:
            raise InputError(Phrase("Every file is also an {eval_input}."), "Leave some for training.")
        changed[field] = shaped_like(spec[field], refs)
    return changed
