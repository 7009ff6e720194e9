"""The record of a cleaned folder. It is written last, and a folder without it is not finished."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel

from maskmill.errors import InputError
from maskmill.phrases import Phrase
from maskmill.specs.cleaning import RECORD
from maskmill.storage.folder import Folder
from maskmill_pipeline.cleaning.texts import REASONS

FORMAT_VERSION = 1


class Part(BaseModel):
    path: str
    rows: int
    bytes: int
    sha256: str


class Tally(BaseModel):
    """What became of some of the documents. The bytes are those of their text."""

    documents_in: int
    documents_out: int
    bytes_in: int
    bytes_out: int
    dropped: dict[str, int]  # By reason, in the order of the steps.
    edits: dict[str, int]
    files: list[Part]

    @staticmethod
    def sum_of(tallies: Iterable["Tally"]) -> "Tally":
        totals, dropped, edits, files = Counter[str](), Counter[str](), Counter[str](), list[Part]()
        for tally in tallies:
            totals.update(tally.model_dump(exclude={"dropped", "edits", "files"}))
            dropped.update(tally.dropped)
            edits.update(tally.edits)
            files += tally.files
        in_order = {reason: dropped[reason] for reason in REASONS if dropped[reason]}
        return Tally(**totals, dropped=in_order, edits=dict(sorted(edits.items())), files=files)


class _Heading(BaseModel):
    format_version: int = FORMAT_VERSION
    algorithm_version: int
    fingerprint: str  # Of the settings, the text as it was read, and the test sets.
    settings: dict[str, Any]
    skipped: dict[str, int]  # What reading left out, which `documents_in` does not count.


class Record(Tally, _Heading):
    @classmethod
    def read(cls, out: Folder) -> Self:
        fix = Phrase("Choose another {out}, or pass {overwrite}.", overwrite=True)
        try:
            stored = json.loads(out.read(RECORD))
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"{out} was cleaned by a later maskmill.", "Upgrade. " + fix)
            return cls.model_validate(stored)
        except (ValueError, LookupError, TypeError):
            raise InputError(f"{out.shown(RECORD)} is damaged.", fix) from None
