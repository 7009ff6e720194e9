"""What `clean`'s output folder already holds, and whether it may be written to."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from maskmill.data.manifest import WORK_FOLDER
from maskmill.errors import InputError
from maskmill.phrases import Phrase, Setting, joined
from maskmill.specs.cleaning import DROPPED_FOLDER, PART_NAME, RECORD
from maskmill.storage import absolute
from maskmill.storage.folder import Folder, is_url
from maskmill_pipeline.cleaning.stages.record import Record
from maskmill_pipeline.corpus.files import Input


def require_apart(out: str, inputs: Sequence[Input]) -> None:
    """Refuse to write over a file that is being read."""

    def real(path: str) -> str:
        return path if is_url(path) else str(Path(path).resolve())

    for path in (path for item in inputs for path in item.files if PART_NAME.search(path)):
        if real(path).startswith(f"{real(absolute(out))}/"):
            raise InputError(Phrase("{} is an input, and lies in {out}.", path), "Choose another folder.")


def protected_record(out: Folder, settings: Mapping[str, Any]) -> Record | None:
    """Refuse a folder that holds something else. Return the record of an output that may be the same one."""
    if not out.exists(RECORD):
        others = (name for name in out.names() if name not in (WORK_FOLDER, DROPPED_FOLDER))
        is_ours = all(PART_NAME.fullmatch(name) or name.endswith(".partial") for name in others)
        out.require_empty(overwrite=is_ours and out.exists(WORK_FOLDER))
        return None
    record = Record.read(out)
    if changes := [_as_given(name, value) for name, value in record.settings.items() if settings.get(name) != value]:
        raise InputError(
            Phrase("{} holds text that was cleaned with {}.", out, joined(", ", changes)),
            Phrase("Choose another {out}, or pass {overwrite}.", overwrite=True),
        )
    return record


def _as_given(name: str, value: Any) -> Phrase | Setting:
    if value in (None, []):
        return Phrase("no {}", Setting(name))
    return Setting(name, " ".join(value) if isinstance(value, list) else value)


def first_damage(out: Folder, record: Record) -> str | None:
    """Say which of a finished output's files is the first that is missing or changed, if one is."""
    for part in record.files:
        if not out.exists(part.path):
            return f"{part.path} is missing"
        if out.size(part.path) != part.bytes or out.sha256(part.path) != part.sha256:
            return f"{part.path} is damaged"
    return None
